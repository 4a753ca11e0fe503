"""How a plan may be written, seen through the calls that a loop asks for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from roost.kernel.events import Effect, ToolSchema
from roost.loops import NAMED, CallModel, CallTools, Observed, Prompted, Record, Replied, Result

TOOLS = tuple(
    ToolSchema(name, "", Raw(b"{}"), effect) for name, effect in (("get", Effect.READ), ("pay", Effect.AT_MOST_ONCE))
)
STEP = '{"id": "s1", "tool": "get", "args": {"n": 1.50}}'
PLAN = f'{{"steps": [{STEP}]}}'
RESULT = b'{"price":0.10000000000000000010,"ids":[18446744073709551616,null],"a.b":"x","json":"{\\"k\\":true}"}'


def moves(text, loop="rewoo"):
    """The loop's batches, and the move after them, when every call returns RESULT."""
    entries, batches = [Prompted("", "plan"), Replied(text)], []
    while isinstance(move := NAMED[loop].next(Record("Go", TOOLS, tuple(entries))), CallTools):
        batches.append([call.arguments for call in move.calls])
        entries.append(Observed(tuple(Result(call, True, Raw(RESULT)) for call in move.calls), move.note))
    return batches, move


def two_steps(value, first="s1"):
    return json.dumps([{"id": first, "tool": "get"}, {"id": "last", "tool": "get", "args": {"v": value}}])


@pytest.mark.parametrize(
    "text",
    [
        PLAN,
        f"[{STEP}]",
        STEP,
        f'{{"plan": [{STEP}]}}',
        f"```json\r\n{PLAN}\r\n```",
        f'Step [1] uses ${{s1}} and {{"n": 2}}:\n```\n{PLAN}\n```\nThat is all [].',
        f'<think>Maybe {{"steps": [] ...</think>{PLAN}',
        f"{PLAN}\nAgain: {PLAN}",
        '[{"name": "get", "arguments": {"n": 1.50}, "reason": "why not"}]',
        '[{"id": 1, "tool": "functions.get", "arguments": "{\\"n\\": 1.50}", "depends_on": []}]',
    ],
)
def test_a_plan_is_found_however_it_is_wrapped_or_spelled(text):
    assert moves(text)[0] == [['{"n":1.50}']]


@pytest.mark.parametrize("text", ['{"steps": []}', "[]", "Nothing to do:\n```json\n[ ]\n```"])
def test_a_plan_may_be_empty(text):
    assert moves(text)[1].note == "solve"


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("${s1}", RESULT.decode()),
        ("${s1.result}", None),
        ("${s1.price}", "0.10000000000000000010"),
        ("{{ s1.ids[0] }}", "18446744073709551616"),
        ("$s1.ids.0", "18446744073709551616"),
        ("#s1.ids[-1]", "null"),
        ("{s1['a.b']}", '"x"'),
        ("${steps.s1.output.json.k}", "true"),
        ({"$ref": "s1.ids[1]"}, "null"),
        ([{"deep": "${s1.json.k}"}], '[{"deep":true}]'),
        ("Pay $${s1.price} for $s1.ids.", '"Pay $0.10000000000000000010 for [18446744073709551616,null]."'),
        ("$5 to #general, {{name}} {x} a#s1", '"$5 to #general, {{name}} {x} a#s1"'),
        ({"$literal": "${HOME} $s1"}, '"${HOME} $s1"'),
        ("${s1.ids[2]}", None),
    ],
)
def test_a_reference_keeps_its_type_and_digits_or_its_step_does_not_run(value, written):
    assert [call for batch in moves(two_steps(value))[0] for call in batch][1:] == (
        [f'{{"v":{written}}}'] if written else []
    )


def test_ids_may_be_spelled_as_in_the_rewoo_paper_or_be_numbers():
    assert moves(two_steps("#E1.ids[1]", "#E1"))[0][1] == ['{"v":null}']
    assert moves(two_steps(["$1.ids[1]", "costs $1"], 1))[0][1] == ['{"v":[null,"costs $1"]}']


def test_a_step_may_need_one_that_is_listed_after_it():
    plan = [{"id": "a", "tool": "pay", "args": {"v": "${b.ids[1]}"}}, {"id": "b", "tool": "get"}]
    assert moves(json.dumps(plan))[0] == [["{}"], ['{"v":null}']]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Hello!", "no JSON object"),
        ("", "no JSON object"),
        (f'{{"steps": [{STEP}, {{"id": "s2", "tool": "pa', "not valid JSON"),
        ("{'steps': [{'tool': 'pay', 'args': []}]}", "not valid JSON"),
        ('[{"tool": "pay", "args": {"n": NaN}}]', "not valid JSON"),
        (f'{PLAN} or [{{"tool": "pay"}}]', "more than one plan"),
        (f"[{STEP}, {STEP}]", "two steps have the id s1"),
        ('{"steps": ["get"]}', "not a JSON object"),
        ('[{"tool": "steal"}]', "no tool named `steal`"),
        ('[{"tool": "pay", "to": "x"}]', 'inside "args"'),
        ('[{"tool": "pay", "args": [1]}]', "must be a JSON object"),
        ('[{"tool": "pay", "after": "s7"}]', "no such step"),
        ('[{"tool": "pay", "expect": "a receipt"}]', '"expect" must be'),
        (two_steps("${nope}"), "no such step"),
        (two_steps("see $s7"), "no such step"),
        (two_steps("${last}"), "cycle: last -> last"),
        ('[{"tool": "get", "args": {"v": "$s2"}}, {"tool": "get", "after": ["s1"]}]', "cycle: s1 -> s2 -> s1"),
        ('[{"tool": "pay", "args": {"v": "$s2"}}, {"tool": "pay"}]', "in order"),
        (json.dumps([{"tool": "get"}] * 101), "101 steps"),
        (two_steps("X").replace('"X"', "[" * 200 + "]" * 200), "too deeply"),
        ('{"steps": ' + "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_nothing_of_an_invalid_plan_runs_and_the_model_is_told_why(text, fault):
    batches, move = moves(text, "replan")
    assert (batches, move.note) == ([], "invalid_plan")
    assert fault in move.prompt


_LEAVES = st.sampled_from(["get", "pay", "s1", "s2", "${s1}", "$s2.ids[0]", "{{}}", "${}", "", ".", 1, 1.5, None, True])
_KEYS = st.sampled_from(["id", "args", "after", "expect", "$ref", "$literal", "", "price"])
_VALUES = st.recursive(_LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner), max_leaves=4)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.dictionaries(_KEYS, _VALUES, max_size=2), max_size=3))
def test_no_plan_makes_a_loop_raise_or_go_on_for_ever(steps):
    batches, move = moves(json.dumps([{"tool": "pay"} | step for step in steps]), "replan")
    assert isinstance(move, CallModel)
    assert sum(map(len, batches)) <= len(steps)
