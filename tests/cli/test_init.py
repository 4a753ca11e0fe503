import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
from typer.testing import CliRunner

from roost import Runtime
from roost.app.loading import load_app
from roost.errors import SetupError
from roost_cli.main import app

BASE = Path(__file__).parents[2] / "deploy/k8s/base"


def init(directory):
    return CliRunner().invoke(app, ["init", str(directory)])


async def test_the_starter_answers_with_no_key_and_passes_its_own_test(tmp_path, monkeypatch):
    project = tmp_path / "my project"
    assert init(project).exit_code == 0
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "app", None)
    async with Runtime(load_app(str(project / "app.py"))[0]) as runtime:
        output = (await runtime.run("Where is my kettle?")).output
    assert "scripted" in output and "delivered" in output
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, capture_output=True, text=True)
    assert "1 passed" in tests.stdout, tests.stdout


def test_the_overlay_stands_on_a_whole_copy_of_the_base(tmp_path):
    init(tmp_path)
    assert {path.name for path in (tmp_path / "k8s/base").iterdir()} == {path.name for path in BASE.iterdir()}
    assert "- ../base" in (tmp_path / "k8s/overlay/kustomization.yaml").read_text()


@pytest.mark.parametrize("secrets", [".env", ".env.production", "roost.env", "app.env", "config/.env"])
def test_files_of_secrets_stay_out_of_the_image_and_of_git(tmp_path, secrets):
    init(tmp_path)
    # To Docker, only a pattern that starts with **/ applies in every folder.
    everywhere = [line[3:] for line in (tmp_path / ".dockerignore").read_text().split() if line.startswith("**/")]
    for patterns in (everywhere, (tmp_path / ".gitignore").read_text().split()):
        assert any(fnmatch(Path(secrets).name, pattern) for pattern in patterns)


def test_nothing_is_overwritten_not_even_through_a_link(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    (tmp_path / "Dockerfile").symlink_to(tmp_path / "elsewhere")
    result = init(tmp_path)
    assert (result.exit_code, result.output.count("kept"), (tmp_path / "app.py").read_text()) == (0, 2, "mine")
    assert (tmp_path / "test_app.py").exists() and not (tmp_path / "elsewhere").exists()


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    error = init(tmp_path / "taken").exception
    assert isinstance(error, SetupError) and "taken" in error.message
