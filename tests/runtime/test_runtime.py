"""The public way to run an app in process."""

import pytest

from roost import Agent, App, Ask, Context, Runtime, ToolError, tool
from roost.errors import Refusal
from roost.testing import ScriptedModel, call


def bank(ledger, **settings):
    @tool(effect="read")
    async def get_payment(payment_id: str) -> dict:
        """Look up a payment."""
        return {"id": payment_id, "status": "held"}

    @tool(**{"effect": "at_most_once"} | settings)
    async def release(ctx: Context, payment_id: str) -> str:
        """Release a payment."""
        ledger.append((payment_id, ctx.approved_by))
        return "released"

    return App(Agent("payments", "openai:gpt-5-mini", "Help.", [get_payment, release]))


async def test_a_tool_turn_is_nine_events_after_the_session_and_its_agent():
    model = ScriptedModel([call("get_payment", payment_id="P-1"), "It is held.", "You are welcome."])
    async with Runtime(bank([]), model=model) as runtime:
        run = await runtime.run("Why?", session="s", user="alice")
        events = await runtime.events("s")
        again = await runtime.run("Thanks", session="s")
    assert (run.status, run.output, run.usage.steps, run.effects) == ("completed", "It is held.", 2, [])
    assert [event.kind for event in events] == [
        "session.created",
        "message.accepted",
        "run.started",
        "agent.configured",
        "model.requested",
        "model.replied",
        "tool.started",
        "tool.finished",
        "model.requested",
        "model.replied",
        "run.finished",
    ]
    assert (run.version, run.head) == (events[-1].seq, events[-1].hash)
    assert again.output == "You are welcome."
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


async def test_an_approval_needs_its_second_person():
    ledger = []
    app = bank(ledger, approval=lambda ctx, payment_id: Ask(details={"amount": 5}, second_person=True))
    async with Runtime(app, model=ScriptedModel([call("release", payment_id="P-1"), "Done."])) as runtime:
        waiting = await runtime.run("Release it", user="alice")
        [decision] = waiting.decisions
        assert (waiting.status, decision.arguments, decision.details) == (
            "waiting",
            {"payment_id": "P-1"},
            {"amount": 5},
        )
        for user in (None, "alice", " Alice "):
            with pytest.raises(Refusal, match="second person"):
                await runtime.decide(decision, "approve", user)
        run = await runtime.decide(decision, "approve", user="bob")
        assert (await runtime.decide(decision.id, "approve", user="bob")).id == run.id
        with pytest.raises(Refusal, match="approved"):
            await runtime.decide(decision, "deny")
    assert (run.status, [effect.status for effect in run.effects], ledger) == ("completed", ["done"], [("P-1", "bob")])


async def test_a_lost_result_is_in_doubt_until_a_person_answers():
    ledger = []
    model = ScriptedModel([call("release", payment_id="P-1"), "Done."])
    async with Runtime(bank(ledger), model=model) as runtime:
        runtime.lose_result("release")
        waiting = await runtime.run("Release it")
        assert (waiting.status, waiting.effects[0].status, waiting.decisions[0].kind) == (
            "waiting",
            "in_doubt",
            "in_doubt",
        )
        run = await runtime.decide(waiting.decisions[0], "happened", result={"ref": 7})
    assert (run.status, run.effects[0].status, len(ledger)) == ("completed", "done", 1)
    assert model.requests[-1]["messages"][-1]["content"] == '{"ref":7}'


@pytest.mark.parametrize("happened", [True, False])
async def test_reconcile_settles_a_lost_result_without_the_wait(happened):
    ledger = []

    def look(ctx, payment_id):
        if not happened:
            raise ToolError("The bank has no such release.")
        return "found"

    model = ScriptedModel([call("release", payment_id="P-1"), "Done."])
    async with Runtime(bank(ledger, reconcile=look, timeout_seconds=3600), model=model) as runtime:
        runtime.lose_result("release")
        run = await runtime.run("Release it")
    assert (run.status, run.effects[0].status, len(ledger)) == ("completed", "done" if happened else "failed", 1)
