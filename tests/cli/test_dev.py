"""`roost dev` as a user runs it."""

import asyncio
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from roost_cli.demo import QUESTION
from roost_cli.local.ports import free_port
from tests.support.client import Client
from tests.support.cluster import ROOST, Process
from tests.support.model_server import ModelServer, call
from tests.support.processes import all_gone, descendants
from tests.support.waiting import eventually

README = (Path(__file__).parents[2] / "README.md").read_text()
APP = """
import os
from roost import Agent, App
from roost.testing import ScriptedModel

app = App(Agent(name="greeter", model=ScriptedModel(lambda request: "{greeting}, " + os.environ["WHO"])))
"""


@pytest.fixture
def dev(tmp_path):
    started = []

    def start(*arguments, port=None, env=None):
        log_path = tmp_path / f"dev-{len(started)}.log"
        options = {"port": port or free_port(), "env": os.environ | (env or {}), "log_path": log_path, "cwd": tmp_path}
        started.append(Process("dev", ["dev", *arguments], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(process.log)


async def says(process, text, times=1):
    def it_was_said():
        assert process.running, process.log
        return process.log.count(text) >= times

    await eventually(it_was_said, seconds=150, every=0.1)


async def test_the_demo_answers_outlives_a_kill_and_stops_cleanly(dev):
    first = dev()
    await says(first, "curl ")
    assert "scripted" in first.log
    assert f"Console  {first.url}" in first.log
    assert re.search(r"-d '.*'", README)[0] in first.log
    async with Client(first.url) as client:
        answer = (await client.send("demo", QUESTION, user="alice")).ok()["output"]
        assert "sanctions list" in answer
        assert (await client.send("demo", "Release it", user="alice")).ok()["status"] == "waiting"

    rival = dev()
    assert await rival.exited() == 1
    assert "in use by another `roost dev`" in rival.log

    orphans = descendants(first.pid)
    first.kill()
    second = dev("--workers", "1", port=first.port)
    await says(second, "curl ")
    await eventually(lambda: all_gone(orphans), every=0.2)
    async with Client(second.url) as client:
        assert [message["content"] for message in await client.messages("demo")] == [QUESTION, answer, "Release it"]
        [decision] = (await client.get("/v1/decisions")).ok()["decisions"]
        (await client.post(f"/v1/decisions/{decision['id']}", {"answer": "approve", "user": "bob"})).ok()
        run = (await client.get(f"/v1/sessions/demo/runs/{decision['run']}", wait="true")).ok()
        assert "is released, approved by bob" in run["output"]

    children = descendants(second.pid)
    second.signal(signal.SIGINT)
    assert await second.exited() == 0
    assert all_gone(children)


async def test_a_save_deploys_a_broken_one_does_not_and_a_dead_worker_is_replaced(dev, tmp_path):
    app = tmp_path / "app.py"
    app.write_text(APP.format(greeting="Hello"))
    (tmp_path / ".env").write_text("WHO=world\n")
    process = dev("app.py", "--workers", "1")
    await says(process, "curl ")
    async with Client(process.url) as client:

        async def answer():
            return (await client.send("s", "Hi")).ok()["output"]

        assert await answer() == "Hello, world"

        app.write_text("1 / 0")
        await says(process, "The old workers go on")
        assert "ZeroDivisionError" in process.log
        assert await answer() == "Hello, world"

        app.write_text(APP.format(greeting="Howdy"))
        await says(process, "Deployed.")
        assert await answer() == "Howdy, world"

        [worker] = [pid for pid, command in descendants(process.pid).items() if "--name worker-3" in command]
        os.kill(worker, signal.SIGKILL)
        await says(process, "worker-3 exited")
        assert await answer() == "Howdy, world"
        assert len(await client.messages("s")) == 8
    assert await process.stop() == 0


async def test_the_starter_goes_from_its_script_to_a_model_and_an_approval_outlives_an_edit(dev, tmp_path):
    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else call(last["content"], order_id="A-1")

    subprocess.run([*ROOST, "init"], cwd=tmp_path, check=True, capture_output=True)
    app, env_file = tmp_path / "app.py", tmp_path / ".env"
    process = dev("app.py", "--workers", "1")
    await says(process, "curl ")
    async with ModelServer(script) as model, Client(process.url) as client:
        assert "<title>Roost</title>" in (await client.get("/")).text
        assert await process.answers("/console/main.js")
        assert "This answer is scripted" in (await client.send("s", "Hello")).ok()["output"]

        env_file.write_text("".join(f'export {name}="{value}"\r\n' for name, value in model.env.items()), "utf-16")
        await says(process, "Deployed.")
        [decision] = (await client.send("s", "refund_order")).ok()["decisions"]

        app.write_text(app.read_text().replace("is refunded", "is paid back").replace("ORDERS[order_id]", "1 / 0"))
        await says(process, "Deployed.", times=2)
        (await client.post(f"/v1/decisions/{decision['id']}", {"answer": "approve"})).ok()
        run = (await client.get(f"/v1/sessions/s/runs/{decision['run']}", wait="true")).ok()
        assert run["output"] == "Order A-1 is paid back."
        (await client.send("s", "get_order")).ok()
        await says(process, "ZeroDivisionError: division by zero")

        app.write_text(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1])
        await says(process, "Deployed.", times=3)
        env_file.write_text("sk-pasted-alone\n")
        await says(process, "Line 1 of .env is not NAME=value. Mend or remove it. The old workers go on")
        model.script = lambda request: "It is held."
        run = (await client.send("readme", QUESTION, agent="payments")).ok()
    assert (run["output"], model.requests[-1]["model"]) == ("It is held.", "gpt-5-mini")
    assert "sk-pasted" not in process.log


async def test_the_model_flag_replaces_the_script(dev):
    async with ModelServer() as model:
        process = dev("--workers", "1", "--model", "openai:some-model", env=model.env)
        await says(process, "curl ")
        async with Client(process.url) as client:
            assert (await client.send("demo", "Hi")).ok()["output"] == "You said: Hi"
    assert model.requests[0]["model"] == "some-model"
    assert "scripted" not in process.log


async def test_a_broken_app_shows_its_error_once_and_fails(dev, tmp_path):
    (tmp_path / "app.py").write_text("import no_such_library")
    process = dev("app.py")
    assert await process.exited(150) == 1
    assert process.log.count("No module named 'no_such_library'") == 1
    assert re.findall(r'File ".*/(.*)"', process.log) == ["app.py"]
    assert "curl" not in process.log


async def test_a_busy_port_and_an_unusable_folder_name_their_flags(dev, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy, unusable = dev(port=taken.getsockname()[1]), dev("--data-dir", "file")
        assert await asyncio.gather(busy.exited(), unusable.exited()) == [1, 1]
    assert "is in use. Choose another with --port" in busy.log
    assert "Choose another --data-dir" in unusable.log
