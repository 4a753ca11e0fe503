"""ReWOO through the real kernel. What both planning loops share is tested on both."""

import asyncio
import json
from dataclasses import dataclass

import pytest

from roost import Agent
from roost.testing import ScriptedModel, call

both = pytest.mark.parametrize("loop", ["rewoo", "replan"])


def last(request):
    return request["messages"][-1]["content"]


async def test_five_lookups_take_six_model_calls_under_react_and_two_under_rewoo(shop):
    def react(request):
        seen = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        return seen[-1] if len(seen) == 5 else call("lookup", key=seen[-1] if seen else "a")

    def solve(request):
        return request["messages"][-2]["content"].splitlines()[-1]

    stepwise = await shop.run("react", react)
    calls, shop.calls = shop.calls, []
    plan = shop.plan(("lookup", {"key": "a"}), *[("lookup", {"key": f"${{s{n}}}"}) for n in range(1, 5)])
    planned = await shop.run("rewoo", plan, solve)
    assert (stepwise.usage.steps, planned.usage.steps) == (6, 2)
    assert stepwise.output == planned.output == "the end"
    assert calls == shop.calls


@both
async def test_independent_reads_run_together(shop, loop):
    shop.during = asyncio.Barrier(3).wait
    async with asyncio.timeout(10):
        run = await shop.run(loop, shop.plan(*[("lookup", {"key": key}) for key in "abc"]), "Done.")
    assert (run.output, shop.notes) == ("Done.", ["plan", "steps: s1 s2 s3", "solve"])
    assert [e.data.get("quiet", False) for e in shop.events if e.kind == "model.requested"] == [True, False]


@both
async def test_nothing_passes_an_effect_and_an_effect_passes_nothing(shop, loop):
    plan = shop.plan(
        ("lookup", {"key": "a"}),
        ("lookup", {"key": "${s1}"}),
        ("pay", {"to": "first"}),
        ("pay", {"to": "${s2}"}),
        ("pay", {"to": "last"}),
        ("lookup", {"key": "e"}),
    )
    await shop.run(loop, plan, "Done.")
    assert [argument for _, argument in shop.calls] == ["a", "b", "first", "c", "last", "e"]


async def test_steps_that_need_a_failed_step_do_not_run_and_the_others_do(shop):
    plan = shop.plan(
        ("lookup", {"key": "nothing"}),
        ("pay", {"to": "${s1}"}),
        ("pay", {"to": "x"}, {"after": ["s2"]}),
        ("lookup", {"key": "a"}),
        ("pay", {"to": "${s4.name}"}),
        ("pay", {"to": "y"}),
    )
    run = await shop.run("rewoo", plan, "Partly.")
    assert (run.output, shop.calls) == ("Partly.", [("lookup", "nothing"), ("lookup", "a"), ("pay", "y")])
    assert "s3 (pay): not run, because it needs s2" in shop.told(1)
    assert "s5 (pay): not run, because the result of s4 has no `name`" in shop.told(1)


@both
async def test_a_result_that_looks_like_a_reference_stays_text(shop, loop):
    shop.data["x"] = "${s1} #s1 {{s9}}"
    plan = shop.plan(
        ("lookup", {"key": "a"}), ("lookup", {"key": "x"}), ("pay", {"to": "${s2}"}), ("pay", {"to": "<${s2}>"})
    )
    await shop.run(loop, plan, "Done.")
    assert shop.calls[2:] == [("pay", "${s1} #s1 {{s9}}"), ("pay", "<${s1} #s1 {{s9}}>")]


async def test_approvals_show_resolved_arguments_and_are_asked_together(shop):
    plan = shop.plan(("lookup", {"key": "a"}), ("wire", {"to": "${s1}"}), ("wire", {"to": "not ${s1}"}))
    async with shop.open("rewoo", plan, "One went.") as runtime:
        first, second = (await runtime.run("Go")).decisions
        await runtime.decide(second, "approve")
        run = await runtime.decide(first, "deny")
    assert (first.arguments, second.arguments) == ({"to": "b"}, {"to": "not b"})
    assert (run.output, shop.calls[1:]) == ("One went.", [("wire", "not b")])


@both
async def test_an_invalid_plan_goes_back_with_the_fault_and_the_format(shop, loop):
    bad = shop.plan(("pay", {"to": "x"}), ("steal", {}))
    run = await shop.run(loop, bad, shop.plan(("pay", {"to": "y"})), "Done.")
    assert (run.output, shop.calls) == ("Done.", [("pay", "y")])
    assert "no tool named `steal`" in shop.told(1)
    assert all('{"steps": [' in shop.told(n) and "pay(to, amount?)" in shop.told(n) for n in (0, 1))


@pytest.mark.parametrize(("loop", "then"), [("rewoo", "solve: invalid_plan"), ("replan", "react: invalid_plan")])
async def test_invalid_plans_go_back_only_twice(shop, loop, then):
    run = await shop.run(loop, lambda _: "I would rather chat.")
    assert (run.status, shop.notes) == ("completed", ["plan", "invalid_plan", "invalid_plan", then])


@both
async def test_a_plan_with_no_steps_goes_straight_to_the_answer(shop, loop):
    run = await shop.run(loop, shop.plan(), "Hello!")
    assert (run.output, shop.notes) == ("Hello!", ["plan", "solve"])


@both
async def test_an_agent_with_no_tools_does_not_plan(shop, loop):
    shop.tools = []
    assert (await shop.run(loop, "Hello!")).output == "Hello!"


@both
async def test_a_plan_in_place_of_the_answer_is_neither_run_nor_the_output(shop, loop):
    run = await shop.run(loop, shop.plan(), shop.plan(("pay", {"to": "x"})), "Hello!")
    assert (run.output, shop.calls) == ("Hello!", [])


@both
async def test_calls_beside_a_plan_or_an_answer_are_not_made(shop, loop):
    stray = call("pay", to="x")
    run = await shop.run(loop, [json.dumps(shop.plan(("lookup", {"key": "a"}))), stray], ["Done.", stray])
    assert (run.output, shop.calls) == ("Done.", [("lookup", "a")])


@both
async def test_calls_in_place_of_a_plan_or_an_answer_are_not_made_and_the_model_is_asked_again(shop, loop):
    run = await shop.run(loop, call("pay", to="x"), shop.plan(), call("pay", to="x"), "Hello!")
    assert (run.output, shop.calls, shop.notes) == ("Hello!", [], ["plan", "invalid_plan", "solve", "no_answer"])


@both
async def test_a_typed_agents_plan_and_answer_share_their_prefix(shop, loop):
    await shop.run(loop, shop.plan(("lookup", {"key": "a"})), "5", output_type=int)
    planning, solving = (request["messages"] for request in shop.model.requests)
    assert solving[: len(planning)] == planning


@both
async def test_an_answer_that_does_not_fit_the_output_type_is_asked_for_again_without_a_new_plan(shop, loop):
    @dataclass
    class Total:
        total: int

    run = await shop.run(loop, shop.plan(("pay", {"to": "x"})), "Five.", {"total": 5}, output_type=Total)
    assert (run.output, shop.calls) == ({"total": 5}, [("pay", "x")])
    assert shop.notes == ["plan", "steps: s1", "solve", "invalid_output"]


@both
async def test_a_later_turn_plans_afresh_and_cannot_refer_to_the_last_turns_steps(shop, loop):
    first = shop.plan(("lookup", {"key": "a"}), ("pay", {"to": "x"}))
    replies = first, "One.", shop.plan(("pay", {"to": "${s2}"})), shop.plan(("pay", {"to": "x"})), "Two."
    async with shop.open(loop, *replies) as runtime:
        outputs = [(await runtime.run(text, session="s")).output for text in ("Pay.", "Again.")]
    assert (outputs, shop.calls[1:]) == (["One.", "Two."], [("pay", "x")] * 2)


@both
async def test_a_compaction_between_plan_and_answer_keeps_the_task_and_whole_results(shop, loop):
    shop.data["big"] = "x" * 9000
    plan = shop.plan(("lookup", {"key": "big"}), ("pay", {"to": "${s1}"}))
    run = await shop.run(loop, plan, "A summary.", "Done.", context_tokens=2000)
    assert (run.output, shop.calls[1]) == ("Done.", ("pay", "x" * 9000))
    assert "context.compacted" in [event.kind for event in shop.events]
    assert "Do it." in shop.told(2)


@both
@pytest.mark.parametrize("moment", ["plan", "step", "answer"])
async def test_steering_at_any_moment_is_acted_on_and_repeats_no_effect(shop, loop, moment):
    steering = []

    async def steer(now="step"):
        if now == moment and not steering:
            steering.append(asyncio.create_task(shop.runtime.run("Pay y too.", session="s", if_busy="steer")))
            while sum(e.kind == "message.accepted" for e in await shop.runtime.events("s")) < 2:
                await asyncio.sleep(0.001)

    async def model(request):
        if "First plan" in last(request):
            await steer("plan")
            return json.dumps(shop.plan(("lookup", {"key": "a"}), ("pay", {"to": "x"})))
        await steer("answer")
        if request.get("tool_choice") == "none":
            return "Paid x."
        if ("pay", "y") in shop.calls:
            return "Paid both."
        return [call("pay", to="y")] if "repeats" in last(request) else [call("pay", to="x"), call("pay", to="y")]

    shop.during = steer
    async with shop.open(loop, model) as runtime:
        run = await runtime.run("Pay x.", session="s")
        await steering[0]
    assert (run.output, shop.calls[1:]) == ("Paid both.", [("pay", "x"), ("pay", "y")])


async def test_a_sub_agent_that_can_act_counts_as_an_effect(shop):
    clerk = Agent("clerk", ScriptedModel(call("pay", to="x"), "Paid."), tools=[shop.tools[1]])
    shop.tools = [shop.tools[0], clerk]
    plans = [shop.plan(("clerk", {"task": "Pay x."}), ("lookup", {"key": key})) for key in ("nothing", "a")]
    run = await shop.run("replan", *plans, "Done.")
    assert (run.output, shop.calls) == ("Done.", [("pay", "x"), ("lookup", "nothing"), ("lookup", "a")])
