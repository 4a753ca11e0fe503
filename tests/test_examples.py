"""Each example runs as a script, in this process to save its start-up, and prints what it should."""

import runpy
from pathlib import Path

import pytest

from roost import App

EXAMPLES = Path(__file__).parents[1] / "examples"
WAITING = "The run is waiting; bob approves"
PRINTED = {
    "compaction": [
        "The record holds 30 messages.",
        "The model now starts from: Summary of the conversation so far:",
        "The user is dictating notes.",
    ],
    "fallback_models": ["['scripted:first', 'scripted:second']", "We open at nine."],
    "instructions": ["alice: Answer in French. Bonjour.", "bob: Answer in English. Hello."],
    "mcp_tools": [WAITING, "You have 70 left."],
    "memory": ["alice: Likes window seats.", "bob: I do not know yet."],
    "own_loop": ["We are sorry that it is late. (3 model calls)"],
    "programs": ["Releasing P-1", WAITING, "Releasing P-2", "Releasing P-4", "Released 955 in all."],
    "replan": ["Booking Birch", "['plan', 'replan: unmet_expectation s1', 'solve']", "You have Birch."],
    "rewoo": ["Looking up C-7", "Looking up C-9", "From Norway to Chile. (2 model calls)"],
    "sub_agents": [
        "The run is waiting on refund; bob approves",
        "Refunding O-5",
        "Your money is on its way. (4 model calls)",
    ],
    "typed_output": ["Triage(team='cards', urgency=3) (2 model calls)"],
}


@pytest.mark.parametrize("name", sorted({*PRINTED, *(path.stem for path in EXAMPLES.glob("*.py"))}))
def test_an_example_defines_an_app_and_prints_what_it_should(name, capfd, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert isinstance(names["app"], App)
    assert capfd.readouterr().out.splitlines() == PRINTED[name]
