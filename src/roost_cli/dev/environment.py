"""The environment of the router and the workers: the shell's, over a `.env` file, under our own settings."""

import codecs
import io
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from roost.errors import SetupError

ENV_FILE = Path(".env")

# Meant for some other deployment, these would break this one or send it to a real model unasked.
_NOT_INHERITED = {
    "ROOST_ADVERTISE",
    "ROOST_DATABASE_POOLER",
    "ROOST_METRICS_PORT",
    "ROOST_MODEL",
    "ROOST_REDIS_URL",
}
_DEFAULTS = {"ROOST_LOG_FORMAT": "text", "ROOST_LOG_LEVEL": "warning", "PYTHONUNBUFFERED": "1"}

# It warns of the lines that `read_env_file` refuses.
logging.getLogger("dotenv").setLevel(logging.ERROR)


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    given = {**_DEFAULTS, **read_env_file(ENV_FILE), **os.environ}
    return {name: value for name, value in given.items() if name not in _NOT_INHERITED} | dict(settings)


def read_env_file(path: Path) -> dict[str, str]:
    """Its variables, if there is such a file. An error never shows a line, which may hold a key."""
    if not path.is_file():  # Some people give a virtual environment this name.
        return {}
    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise SetupError("invalid_env_file", f"Cannot read {path}: {error.strerror}.") from error
    for line in parse_stream(io.StringIO(text, newline=None)):
        source = line.original.string
        if line.error or "\0" in source or "=" in (line.key or ""):
            number = line.original.line + source.removesuffix(source.lstrip()).count("\n")
            raise SetupError("invalid_env_file", f"Line {number} of {path} is not NAME=value. Mend or remove it.")
    values = dotenv_values(stream=io.StringIO(text, newline=None))
    return {name: value for name, value in values.items() if value is not None}


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell writes it.
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
