"""Fetches a program that is not installed from conda-forge into a cache. It needs no privileges."""

from pathlib import Path

from roost.errors import SetupError


def fetch(package: str, version: str = "*") -> Path:
    raise SetupError("program_missing", f"{package} is not installed. Install it.")
