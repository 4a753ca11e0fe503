"""A very short chaos run, so that `make chaos` is known to work."""

from tests.chaos.run import chaos


async def test_nothing_is_lost_doubled_or_stuck_after_three_faults(tmp_path):
    summary, wrong = await chaos(tmp_path, faults=3, seed=1)
    assert wrong == []
    assert "faults: 3 (kill worker 2, kill redis 1)" in summary
    assert "(completed " in summary
