"""The k6 scripts can fail: each is run against a stand-in for Roost that has one fault."""

import asyncio
import json

import pytest
from aiohttp import web

from loadtests import local

TURNS = 2
THRESHOLDS_CROSSED = 99
FAULTS = {
    None: None,
    "refuses a turn": "failed_requests",
    "fails a run": "failed_requests",
    "cuts a stream": "failed_requests",
    "forgets the history": "wrong_answers",
    "repeats a delta": "broken_streams",
    "skips an event": "broken_streams",
    "repeats an event": "broken_streams",
    "loses a message": "lost_messages",
    "doubles a message": "doubled_messages",
    "swaps two turns": "reordered_messages",
    "does not pay": "lost_effects",
    "pays twice": "repeated_effects",
    "makes the script throw": "finished_users",
}


class Faulty:
    def __init__(self, fault):
        self.fault, self.messages, self.turns = fault, [], 0

    async def send(self, request):
        body = await request.json()
        self.turns += 1
        if self.fault == "refuses a turn":
            return web.Response(status=503)
        number = 1 if self.fault == "forgets the history" else self.turns
        output = f"Edition 1. Message {number} was: {body['content']}"
        self.messages += [{"role": "user", "content": body["content"]}, {"role": "assistant", "content": output}]
        run = {"status": "failed" if self.fault == "fails a run" else "completed", "output": output}
        run["usage"] = {"steps": self.turns}
        if not body["stream"]:
            return web.json_response(run)
        frames = [("model.requested", {"seq": seq}) for seq in range(1, self.turns + 1)]
        frames = frames[1:] if self.fault == "skips an event" else frames
        frames += [("delta", {"text": "Dropped"}), ("reset", {})]
        frames += [("delta", {"text": output})] * (2 if self.fault == "repeats a delta" else 1)
        frames += [("run.finished", {"seq": 9})] * (2 if self.fault == "repeats an event" else 1)
        frames += [] if self.fault == "cuts a stream" else [("run", run)]
        return web.Response(text="".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in frames))

    async def transcript(self, request):
        messages = {
            "loses a message": self.messages[1:],
            "doubles a message": self.messages + self.messages[:1],
            "swaps two turns": self.messages[2:] + self.messages[:2],
        }.get(self.fault, self.messages)
        after = int(request.query["after"])
        page = {"messages": messages[after : after + 3], "next": after + 3, "more": after + 3 < len(messages)}
        return web.Response(text="<html>" if self.fault == "makes the script throw" else json.dumps(page))

    async def ledger(self, _):
        return web.json_response({"does not pay": {}, "pays twice": {"2": 2}}.get(self.fault, {"2": 1}))


async def run_k6(scenario, roost, tmp_path):
    app, messages = web.Application(), "/v1/sessions/{id}/messages"
    app.add_routes([web.post(messages, roost.send), web.get(messages, roost.transcript)])
    app.add_routes([web.get("/ledger/{id}", roost.ledger)])
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url, summary = f"http://127.0.0.1:{runner.addresses[0][1]}", tmp_path / "summary.json"
        variables = {"ROOST_URL": url, "LOADTEST_OUTSIDE_URL": url, "K6_SUMMARY_EXPORT": str(summary)}
        variables |= {"LOADTEST_USERS": "1", "LOADTEST_TURNS": str(TURNS), "LOADTEST_THINK_SECONDS": "0"}
        with local.k6(scenario, variables) as k6:
            status = await asyncio.to_thread(k6.wait_or_kill, 120)
    finally:
        await runner.cleanup()
    metrics = json.loads(summary.read_text())["metrics"]
    return status, [name for name, metric in metrics.items() if any(metric.get("thresholds", {}).values())]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_crosses_its_threshold_and_no_other(fault, tmp_path):
    expected = (THRESHOLDS_CROSSED, [FAULTS[fault]]) if fault else (0, [])
    assert await run_k6("streams", Faulty(fault), tmp_path) == expected


@pytest.mark.parametrize(("fault", "status", "turns"), [(None, 0, TURNS), ("refuses a turn", THRESHOLDS_CROSSED, 1)])
async def test_each_turn_is_sent_once(fault, status, turns, tmp_path):
    roost = Faulty(fault)
    assert (await run_k6("conversations", roost, tmp_path))[0] == status
    assert roost.turns == turns
