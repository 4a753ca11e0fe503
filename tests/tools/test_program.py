import asyncio
import sys

import pytest

from roost.errors import AppError, ToolError
from roost.kernel.events import Outcome, ToolCall
from roost.kernel.values import parse, raw
from roost.tools.context import Context
from roost.tools.function import tool
from roost.tools.program import Program

STARTED_MS = 1_700_000_000_000


@tool(effect="read")
def divide(top: int, bottom: int = 1) -> int:
    """Divide two numbers."""
    if not bottom:
        raise ToolError("cannot divide by zero")
    return top // bottom


PROGRAM = Program([divide])


async def evaluate(code, results=(), key="key", program=PROGRAM):
    return await program.evaluate(program.validate(bytes(raw({"code": code})).decode()), key, STARTED_MS, results)


async def finish(code):
    """The program's value, and the batches of arguments that it called `divide` with."""
    results, batches = [], []
    while isinstance(step := await evaluate(code, results), tuple):
        batches.append([call.arguments for call in step])
        for call in step:
            try:
                results.append((call, Outcome.DONE, await divide.run(Context(), divide.validate(call.arguments))))
            except ToolError as error:
                results.append((call, Outcome.FAILED, raw(str(error))))
    return parse(step), batches


def test_the_description_names_each_function():
    assert "divide(top, bottom)\nDivide two numbers." in PROGRAM.schema.description


async def test_each_call_is_asked_for_once_and_printing_is_not_doubled():
    value, batches = await finish("print('start')\nx = divide(2**70, bottom=2**67)\n[divide(top=x), 'await']")
    assert value == {"result": [8, "await"], "printed": "start\n"}
    assert batches == [[f'{{"top":{2**70},"bottom":{2**67}}}'], ['{"top":8}']]


async def test_gathered_calls_are_asked_for_together():
    code = """
import asyncio
async def twice(n):
    return await divide(await divide(n, 2), 2)
await asyncio.gather(twice(8), twice(16), divide(3))
"""
    value, batches = await finish(code)
    assert (value, [len(batch) for batch in batches]) == ([2, 4, 3], [3, 2])


@pytest.mark.parametrize("call", ["divide(1, 0)", "await divide(1, 0)"])
async def test_a_failed_call_can_be_caught(call):
    value, _ = await finish(f"try:\n    {call}\nexcept RuntimeError as error:\n    text = str(error)\ntext")
    assert value == "cannot divide by zero"


async def test_an_error_tells_the_model_which_calls_were_made():
    with pytest.raises(ToolError, match=r'(?s)ZeroDivisionError.*printed:\nhi.*divide \{"top":4\}: done'):
        await finish("print('hi')\ndivide(4) / 0")


async def test_the_clock_and_random_numbers_repeat_on_replay():
    code = "import random, time\ntime.sleep(1000)\n[time.time(), random.random()]"
    first, again, other = [parse(await evaluate(code, key=key)) for key in "aab"]
    assert first == again != other
    assert first[0] == STARTED_MS / 1000


@pytest.mark.parametrize("code", ["divide(2)", "1"])
async def test_a_replay_that_differs_from_the_record_is_stopped(code):
    with pytest.raises(ToolError, match="differed"):
        await evaluate(code, [(ToolCall("divide", '{"top":1}'), Outcome.DONE, raw(1))])


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("def (", "SyntaxError"),
        ("pay(1)", "NameError"),
        ("divide(1, top=2)", "TypeError"),
        ("divide(1, 2, 3)", "TypeError"),
        ("import asyncio\nawait asyncio.sleep(0)\ndivide(1)\n2", "never awaited"),
        ("import socket", "ModuleNotFoundError"),
        ("import os\nos.getenv('HOME')", "not supported"),
        (f"open({__file__!r}).read()", "PermissionError"),
        ("'a' * 10**9", "MemoryError"),
        ("print('a' * 2**21)", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("#" * 100_001, "longer than"),
    ],
    ids=lambda value: value[:18],
)
async def test_mistakes_and_limits_are_told_to_the_model(code, problem):
    with pytest.raises(ToolError, match=problem):
        await evaluate(code)


async def test_an_endless_program_is_stopped_and_others_run_meanwhile():
    endless = asyncio.create_task(evaluate("while True: pass", program=Program([], timeout_seconds=1)))
    assert parse(await evaluate("1 + 1")) == 2
    assert not endless.done()
    with pytest.raises(ToolError, match="time limit"):
        await endless


async def test_a_tool_may_have_a_builtins_name():
    @tool(effect="read")
    def sum(account: str): ...

    assert await evaluate("sum('a')", program=Program([sum])) == (ToolCall("sum", '{"account":"a"}'),)


@pytest.mark.parametrize(
    ("tools", "settings", "advice"),
    [
        (divide, {}, "list of tools"),
        ([print], {}, "@tool"),
        ([divide, divide], {}, "two tools"),
        ([], {"timeout_seconds": 0}, "above 0"),
        ([], {"memory_bytes": 64}, "whole number"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(tools, settings, advice):
    with pytest.raises(AppError, match=advice):
        Program(tools, **settings)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(AppError, match=r"roost\[programs\]"):
        Program([])
