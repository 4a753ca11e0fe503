"""Logs on standard error: JSON lines for machines or text for people, with the tenant, session and run."""

import json
import logging
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

from roost.cluster.settings import Settings

_FIELDS = ("tenant", "session", "run")
_QUIETED = ("uvicorn", "mcp", "httpx2", "httpcore2")
"""Below `warning`, the MCP client and its HTTP libraries log whole URLs, session ids, arguments and results."""

_bound: ContextVar[Mapping[str, str]] = ContextVar("roost_log_fields", default=MappingProxyType({}))


def configure(settings: Settings) -> None:
    """Send this process's logs, the app's and the libraries' among them, to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    for library in _QUIETED:
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
    logging.captureWarnings(True)


class bind:
    """Adds a `tenant`, `session` or `run` to the lines of this task and those it starts: from now, or for a block."""

    def __init__(self, **fields: str) -> None:
        self._token = _bound.set({**_bound.get(), **fields})

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _bound.reset(self._token)


def _printable(text: str) -> str:
    """Escape whatever could break a line, steer a terminal or reorder what it shows."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"at": _time(record), "level": record.levelname.lower(), "logger": record.name}
        line |= {"message": record.getMessage().rstrip("\n"), **_fields(record)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"))


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().rstrip("\n")
        fields = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in _fields(record).items())
        lines = [f"{_time(record)} {record.levelname:<7} {message}{fields}"]
        if record.exc_info:
            # Indented, so that no line of an exception's text can pass for a record.
            lines += [f"    {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(_printable, lines))


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _fields(record: logging.LogRecord) -> dict[str, str]:
    bound = _bound.get()
    return {name: str(value) for name in _FIELDS if (value := getattr(record, name, None) or bound.get(name))}
