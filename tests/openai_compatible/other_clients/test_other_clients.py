"""Node's openai package and LangChain, each installed in an environment of its own. `make test-clients` runs this."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from roost_cli.local import conda

pytestmark = [pytest.mark.asyncio(loop_scope="package"), pytest.mark.timeout(900)]

HERE = Path(__file__).parent
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "DO_NOT_TRACK": "1"}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp("node"), conda.fetch("nodejs", "24") / "bin"
    for name in (".npmrc", "package.json", "package-lock.json", "chat.js"):
        shutil.copy(HERE / name, folder)
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    subprocess.run([programs / "npm", "ci"], cwd=folder, env=os.environ | {"PATH": path}, check=True)
    return [programs / "node", folder / "chat.js"]


@pytest.fixture(scope="module")
def langchain(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("langchain"), Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--compile-bytecode", "--python", folder, "-r", HERE / "langchain.lock"]
    subprocess.run(install, check=True)
    return [folder / "bin/python", HERE / "chat.py"]


@pytest.fixture(params=["node", "langchain"])
def program(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("session", ["s", None], ids=["durable", "seeded"])
async def test_a_conversation_of_several_turns(program, admin, session, stream):
    turns = ["Grüß dich 👋", "call pay", "recall"]
    given = {"url": f"{admin.url}/v1", "key": admin.key, "session": session, "stream": stream, "turns": turns}
    options = {"env": NO_TELEMETRY, "capture_output": True, "text": True, "timeout": 120}
    ran = await asyncio.to_thread(subprocess.run, [*program, json.dumps(given)], **options)
    assert ran.returncode == 0, ran.stderr
    answers = [json.loads(line) for line in ran.stdout.splitlines()]
    texts = [answer["text"] for answer in answers]
    assert texts[:2] == ["You said: Grüß dich 👋", "Done."]
    assert (texts[2].endswith("Be brief. | Grüß dich 👋 | call pay"), texts[2].count("Be brief.")) == (True, 1)
    assert all(answer["tokens"] > 0 for answer in answers)
    assert len((await admin.get("/v1/sessions")).ok()["sessions"]) == (1 if session else 3)
    if session:
        stored = [message["content"] for message in await admin.messages(session)]
        assert (stored[::2], stored[1::2]) == (turns, texts)
