"""Installing from a git URL, which gives only the files that git does not ignore."""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
HOMES = {
    "roost": "src/roost",
    "roost_cli": "src/roost_cli",
    "roost_router": "services/router/roost_router",
    "roost_worker": "services/worker/roost_worker",
    "roost_migrations": "migrations",
    "roost_k8s": "deploy/k8s/base",
}


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_git_url_installs_the_command_and_every_file_of_every_package(tmp_path):
    repository, target = tmp_path / "repository", tmp_path / "installed"
    for home in HOMES.values():
        shutil.copytree(ROOT / home, repository / home)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-verify", "-m", "Release"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True)

    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", target]
    alone = ["--no-cache", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, *alone, f"roost[dev] @ git+{repository.as_uri()}"], cwd=tmp_path, check=True)

    assert (target / "bin" / "roost").is_file()
    for package, home in HOMES.items():
        assert files(target / package) == files(repository / home)
