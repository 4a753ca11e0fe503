"""A script that knows only docs/events.md accounts for a run that was compacted, approved and taken over."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from roost import Client
from roost.audit.prompt import rebuild
from tests.audit.chains import read
from tests.client.site import APP, collect, open_site
from tests.support.model_server import call
from tests.support.waiting import eventually


def outsider(path):
    # -I and -S leave the script with the standard library alone.
    command = [sys.executable, "-I", "-S", Path(__file__).with_name("outsider.py"), path]
    return subprocess.run(command, capture_output=True, text=True)


async def test_the_export_alone_says_who_what_when_where_and_at_what_cost(postgres, migrated_template, tmp_path):
    app, stalled = f"{APP}:forgetful", asyncio.Event()

    async def script(request):
        last = request["messages"][-1]["content"]
        if last.startswith("Release P-1."):
            return call("look_up", payment="P-1")
        if last == "P-1 is held" and not stalled.is_set():
            stalled.set()
            await asyncio.Future()
        return call("release", payment="P-1") if last == "P-1 is held" else "Done."

    async with (
        open_site(postgres, migrated_template, tmp_path, app, {"ROOST_LEASE_SECONDS": "3"}) as site,
        Client(site.url, await site.key("acme", "admin"), retry_seconds=90) as client,
    ):
        site.model.script = script
        await client.send("s", "A long story. " * 250, user="alice")
        run = await client.send("s", "Release P-1." + " Please." * 400, wait=False)
        await eventually(stalled.is_set)
        await site.cluster.worker(app, wait=False)
        site.cluster.workers[0].kill()
        await site.cluster.workers[1].ready()
        [decision] = (await client.run("s", run.id, wait=True)).decisions
        await client.decide(decision, "approve", "bob")
        run = await client.run("s", run.id, wait=True)
        data, events = b"".join(await collect(client.export("s"))), await collect(client.events("s"))

    (path := tmp_path / "s.jsonl").write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    told = json.loads(outsider(path).stdout)[run.id]
    assert (run.status, told["asked"]["user"], told["asked"]["content"][:12]) == ("completed", "alice", "Release P-1.")
    assert told["workers"] == [["start", "worker-1"], ["takeover", "worker-2"], ["waiting", "worker-2"]]
    assert told["compactions"] >= 1
    first, second = (event.at for event in events if event.kind == "tool.started")
    done = {"arguments": {"payment": "P-1"}, "outcome": "done"}
    assert list(told["tools"].values()) == [
        {"tool": "look_up", "at": first, "worker": "worker-1", "approved_by": None, **done},
        {"tool": "release", "at": second, "worker": "worker-2", "approved_by": "bob", **done},
    ]
    assert told["cost_usd"] == pytest.approx(run.usage.cost_usd) != 0

    requests = [event.seq for event in events if event.kind == "model.requested"]
    assert [json.loads(await rebuild(read(data), seq)) for seq in requests] == site.model.requests

    path.write_bytes(data.replace(b'"user":"bob"', b'"user":"eve"'))
    [closed] = [event.seq for event in events if event.kind == "decision.closed"]
    assert outsider(path).stderr == f"Event {closed} does not verify.\n"
