"""Builds .venv from requirements.lock with nothing but Python. It does nothing when .venv is up to date."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VENV = CHECKOUT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / ".built-from"


def main() -> None:
    if STAMP.exists() and PYTHON.exists() and STAMP.read_text() == fingerprint():
        return
    print("Installing Roost and its development tools into .venv", flush=True)
    if not succeeds(PYTHON, "-c", ""):
        venv.create(VENV, clear=True, symlinks=True)
    with tempfile.TemporaryDirectory() as scratch:
        install = installer(Path(scratch))
        run(*install, "--quiet", "--require-hashes", "-r", "requirements.lock")
        run(*install, "--quiet", "--no-deps", "--no-build-isolation", "--force-reinstall", "-e", ".")
    STAMP.write_text(fingerprint())


def fingerprint() -> str:
    """An editable install holds the checkout's path and a copy of the migrations and the manifests."""
    sources = [CHECKOUT / "requirements.lock", CHECKOUT / "pyproject.toml", *sorted(CHECKOUT.glob("migrations/*.sql"))]
    sources += sorted(CHECKOUT.glob("deploy/k8s/base/*"))
    return hashlib.sha256(b"".join(os.fsencode(path) + path.read_bytes() for path in sources)).hexdigest()


def installer(scratch: Path) -> list[str | Path]:
    """The start of a command that installs into .venv."""
    if succeeds("uv", "--version"):
        return ["uv", "pip", "install", "--python", PYTHON, "--compile-bytecode"]
    if not (succeeds(PYTHON, "-m", "pip", "--version") or succeeds(PYTHON, "-m", "ensurepip")):
        if importlib.util.find_spec("pip"):
            return [sys.executable, "-m", "pip", "--python", PYTHON, "install"]
        return [PYTHON, pip_from_apt(scratch) / "pip", "install"]
    return [PYTHON, "-m", "pip", "--disable-pip-version-check", "install"]


def pip_from_apt(scratch: Path) -> Path:
    """Debian and Ubuntu ship Python without pip. Its wheel can be had from their archive with no privileges."""
    if not shutil.which("apt-get"):
        sys.exit("This Python has neither pip nor ensurepip. Install pip or uv, and try again.")
    (scratch / "lists" / "partial").mkdir(parents=True)
    scratch.chmod(0o755)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
    for step in (["update"], ["download", "python3-pip-whl"]):
        succeeds(*apt, *step, cwd=scratch)
    for package in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", package, scratch)
        return next(scratch.glob("usr/share/python-wheels/pip-*.whl"))
    sys.exit("This Python has no pip, and apt could not fetch it. Run `sudo apt install python3-venv`, and try again.")


def succeeds(*command: str | Path, cwd: Path = CHECKOUT) -> bool:
    try:
        return subprocess.run(command, cwd=cwd, capture_output=True).returncode == 0
    except OSError:
        return False


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=CHECKOUT).returncode != 0:
        sys.exit("Could not build .venv; the cause is above.")


if __name__ == "__main__":
    main()
