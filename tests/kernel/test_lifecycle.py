import itertools

import pytest
from msgspec.structs import replace

from roost.kernel.fold import fold
from roost.kernel.lifecycle import ENDINGS, TRANSITIONS, IllegalTransition, Status, Trigger, transition

ALLOWED = """
    queued started thinking     queued failed failed
    thinking prompted thinking  thinking called acting      thinking answered completed
    thinking failed failed      thinking cancelled cancelled  thinking exhausted exhausted
    acting prompted thinking    acting called acting        acting asked waiting
    acting failed failed        acting cancelled cancelled  acting exhausted exhausted
    waiting resumed acting      waiting failed failed       waiting cancelled cancelled
""".split()  # noqa: SIM905
EXPECTED = {(ALLOWED[n], ALLOWED[n + 1]): ALLOWED[n + 2] for n in range(0, len(ALLOWED), 3)}


@pytest.mark.parametrize(("status", "trigger"), list(itertools.product(Status, Trigger)))
def test_every_pair_is_allowed_or_refused(status, trigger):
    if (status, trigger) in EXPECTED:
        assert transition(status, trigger) == EXPECTED[status, trigger]
    else:
        with pytest.raises(IllegalTransition):
            transition(status, trigger)


def reachable(start):
    found, edge = {start}, [start]
    while edge:
        new = set(TRANSITIONS[edge.pop()].values()) - found
        found, edge = found | new, edge + list(new)
    return found


@pytest.mark.parametrize("status", [status for status in Status if status not in ENDINGS])
def test_no_state_is_a_trap(status):
    assert reachable(status) >= set(ENDINGS)


def test_every_state_can_be_reached():
    assert reachable(Status.QUEUED) == set(Status)


@pytest.mark.parametrize("next_run", [False, True])
async def test_a_replayed_finish_raises(desk, next_run):
    d = await desk()
    d.send()
    d.reply("Done.")
    finish = d.chain[-1]
    if next_run:
        d.send()
    with pytest.raises(IllegalTransition):
        fold([replace(finish, seq=d.state.version + 1)], d.state)


async def test_a_step_leaves_the_state_that_it_was_given_as_it_was(desk):
    d = await desk()
    d.send()
    before, chain, running = d.state, list(d.chain), dict(d.running)
    d.reply("This commit is refused.")
    d.state, d.chain, d.running = before, chain, running
    d.reply("This one lands.")
    assert [message.text for message in d.state.window.messages] == ["Hello", "This one lands."]
