"""Finds a PostgreSQL that can run our data: an installed one, or else conda-forge's."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from roost.errors import SetupError
from roost_cli.local import conda

_OLDEST = 14
_FETCHED = 18
# Where Debian, Red Hat, Homebrew and Postgres.app keep programs that are not on PATH.
_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_programs(major: int | None, how: Mapping[str, Any]) -> Path:
    """The folder of a `postgres` and an `initdb` that run under the Popen options `how`.

    Data can be opened only by the `major` version that wrote it. With no data yet, any recent version will do.
    """
    for folder in _installed():
        found = _major_version(folder, how)
        if found == major if major else found >= _OLDEST:
            return folder
    folder = conda.fetch("postgresql", str(major or _FETCHED)) / "bin"
    if not _major_version(folder, how):
        raise SetupError(
            "program_missing",
            f"The PostgreSQL in {folder} does not run. Delete {folder.parent} and try again, or install PostgreSQL.",
        )
    return folder


def _installed() -> Iterator[Path]:
    for entry in os.get_exec_path():
        # A link on PATH may stand alone, with the other programs beside its target.
        yield Path(os.path.realpath(Path(entry, "postgres"))).parent
    for pattern in _PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_version(folder: Path, how: Mapping[str, Any]) -> int:
    """Zero when the folder holds no server that runs."""
    if not os.access(folder / "initdb", os.X_OK):
        return 0
    try:
        said = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, timeout=30, **how)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", said.stdout)
    return int(version[1]) if version else 0
