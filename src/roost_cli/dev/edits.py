"""Notices when the app's source or `.env` is saved."""

import itertools
import os
import time
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from roost_cli.dev.environment import ENV_FILE

_MAX_FOLDERS = 500  # The app may sit in a home folder.
_SETTLE_SECONDS = 0.1
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}


class Edits:
    def __init__(self, app: str | None) -> None:
        file = Path((app or "").rpartition(".py")[0] + ".py")
        self._folder = None if app is None else file.parent if file.is_file() else Path()
        self._seen = self._look()

    def since_last_asked(self) -> list[Path]:
        """The files that were saved, added or removed."""
        now = self._look()
        if now == self._seen:
            return []
        # An editor may save in several steps, and several files at once.
        time.sleep(_SETTLE_SECONDS)
        now = self._look()
        changed = sorted({path for path, _ in now.items() ^ self._seen.items()})
        self._seen = now
        for path in changed:
            # Python trusts a compiled copy when the size and the whole second match, as they can after a quick edit.
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        return changed

    def _look(self) -> dict[Path, tuple[int, int]]:
        versions = {}
        for path in (ENV_FILE, *self._sources()):
            with suppress(OSError):
                status = path.stat()
                versions[path] = (status.st_mtime_ns, status.st_size)
        return versions

    def _sources(self) -> list[Path]:
        if self._folder is None:
            return []
        found = []
        for folder, inner, files in itertools.islice(os.walk(self._folder), _MAX_FOLDERS):
            inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in _NOT_SOURCE)
            if "pyvenv.cfg" in files:
                inner.clear()
                continue
            found += [Path(folder, name) for name in files if name.endswith(".py") and not name.startswith(".")]
        return found
