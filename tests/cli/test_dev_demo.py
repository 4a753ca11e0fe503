"""The bank demo's script and bank."""

import pytest

from roost import Runtime, ToolError
from roost_cli.demo import FOLDER_VARIABLE, QUESTION
from roost_cli.demo.bank import Bank
from roost_cli.demo.payments import app


@pytest.fixture
async def runtime(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    async with Runtime(app) as runtime:
        yield runtime


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ([QUESTION], "EUR 48,500.00 to Northwind Marine Ltd) is held because"),
        (["what about p1041"], "it is already settled"),
        (["Why is P-9 held?"], "There is no payment P-9"),
        (["Why is P-1043 held?"], "must stay held"),
        (["Why is P-1043 held?", "Release it"], "nobody may release P-1043"),
        ([QUESTION, "Don't release it"], "is held because"),
        (["Release it"], "I am a script"),
        ([QUESTION, "Write me a poem \0 {"], "I am a script"),
    ],
)
async def test_the_script_answers_from_the_tools_and_says_that_it_is_one(runtime, said, expected):
    for content in said:
        run = await runtime.run(content, session="s", user="alice")
    assert run.output.startswith("[Scripted demo]")
    assert expected in run.output


def test_a_payment_is_released_once_whichever_worker_asks(tmp_path):
    one, other = Bank(tmp_path / "bank"), Bank(tmp_path / "bank")
    released = one.release("P-1042", approved_by="bob", idempotency_key="first")
    assert released["status"] == "released"
    assert other.release("P-1042", approved_by="bob", idempotency_key="first") == released
    with pytest.raises(ToolError, match="not held"):
        other.release("P-1042", approved_by="carol", idempotency_key="second")
    assert Bank(tmp_path / "bank").payment("P-1042") == released
