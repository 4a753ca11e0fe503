import pytest

from roost.kernel import events as e
from roost.testing import call


def lines(text):
    return tuple(e.Line("user" if word[0] == "u" else "assistant", word) for word in text.split())


def bring(d, text):
    *history, last = lines(text)
    d.send(last.content, history=tuple(history))
    return " ".join(message["content"] or "call" for message in d.sent[-1]["messages"])


@pytest.mark.parametrize(
    ("brought", "seen", "stored_again"),
    [
        ("u1 a1 u2 a2 u3", "u1 call ok a1 u2 a2 u3", 0),
        ("u3", "u1 call ok a1 u2 a2 u3", 0),
        ("u2 a2 u3", "u1 call ok a1 u2 a2 u3", 0),
        ("u1 a1 u2", "u1 call ok a1 u2", 0),
        ("u1 a1 u2'", "u1 call ok a1 u2'", 0),
        ("u1 a1 u2' a2' u3", "u1 call ok a1 u2' a2' u3", 2),
        ("u1 ax u2 a2 u3", "u1 call ok ax u2 a2 u3", 3),
        ("u0 a0 u3", "u0 a0 u3", 2),
    ],
)
async def test_the_model_sees_the_callers_history_and_each_line_is_stored_once(desk, brought, seen, stored_again):
    d = await desk()
    bring(d, "u1")
    d.reply(call("look"))
    d.returns()
    d.reply("a1")
    bring(d, "u1 a1 u2")
    d.reply("a2")
    assert bring(d, brought) == seen
    assert len(d.bodies(e.MessageAccepted)[-1].history) == stored_again
    d.reply("a3")


async def test_a_seeded_history_can_be_edited_in_its_middle(desk):
    d = await desk()
    assert bring(d, "u1 a1 u2 a2 u3") == "u1 a1 u2 a2 u3"
    d.reply("a3")
    assert bring(d, "u1 a1 u2'") == "u1 a1 u2'"
    d.reply("a2'")
