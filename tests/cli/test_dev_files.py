"""The files that `roost dev` reads and watches."""

from pathlib import Path

import pytest

from roost.errors import SetupError
from roost_cli.dev.edits import Edits
from roost_cli.dev.environment import environment, read_env_file


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "KEY=sk=1\nNAME=Zoë".encode(),
        "KEY=sk=1\r\nNAME=Zoë\r\n".encode("utf-8-sig"),
        "KEY=sk=1\r\nNAME=Zoë\r\n".encode("utf-16"),
        "KEY=sk=1\rNAME=Zoë\r".encode("cp1252"),
        "# Keys\n\nexport KEY = \"sk=1\"  # ours\n  NAME='Zoë'  \n".encode(),
    ],
)
def test_an_env_file_reads_the_same_however_it_was_saved(content):
    Path(".env").write_bytes(content)
    assert read_env_file(Path(".env")) == {"KEY": "sk=1", "NAME": "Zoë"}


@pytest.mark.parametrize("line", ['KEY="secret', "KEY: secret", "set KEY=secret", "KEY=secret\0"])
def test_a_broken_line_is_named_but_not_shown(line):
    Path(".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(SetupError, match=r"Line 3 of \.env") as raised:
        read_env_file(Path(".env"))
    assert "secret" not in str(raised.value)


def test_the_shell_outranks_the_file_and_neither_picks_the_database_or_the_model(monkeypatch):
    Path(".env").write_text("A=file\nB=file\nROOST_DATABASE_URL=theirs\nROOST_REDIS_URL=theirs\n")
    monkeypatch.setenv("B", "shell")
    monkeypatch.setenv("ROOST_MODEL", "openai:dear")
    env = environment({"ROOST_DATABASE_URL": "ours"})
    assert (env["A"], env["B"], env["ROOST_DATABASE_URL"]) == ("file", "shell", "ours")
    assert not {"ROOST_MODEL", "ROOST_REDIS_URL"} & env.keys()


def test_only_the_apps_source_and_the_env_file_count_as_edits():
    for folder in ("bank/tools", "bank/venv", "bank/.git"):
        Path(folder).mkdir(parents=True)
    Path("bank/app.py").touch()
    edits = Edits("bank/app.py:app")
    for name in ("other.py", "bank/notes.log", "bank/venv/pyvenv.cfg", "bank/venv/x.py", "bank/.git/x.py"):
        Path(name).touch()
    assert edits.since_last_asked() == []
    Path("bank/tools/pay.py").touch()
    Path(".env").touch()
    assert edits.since_last_asked() == [Path(".env"), Path("bank/tools/pay.py")]
    assert edits.since_last_asked() == []
