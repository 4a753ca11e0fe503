"""Workers that are killed, frozen or blocked in the middle of an effect."""

import asyncio
import os
import signal
import time

import pytest
import pytest_asyncio

from roost_cli.local import Redis
from tests.support.client import text_of
from tests.support.waiting import eventually
from tests.system.outside import APP, SPEECH
from tests.system.record import data_of, resumptions, verified_chain
from tests.system.site import LEASE_SECONDS, SHORT_LEASE, Site, names

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("crashes")]


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(new_database, own_redis, tmp_path_factory):
    logs = tmp_path_factory.mktemp("crashes")
    async with Site.open(await new_database(), logs, redis_url=own_redis.url, env=SHORT_LEASE) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared, own_redis):
    own_redis.start()
    await shared.fill(routers=1, workers=2)
    return shared


async def test_a_tool_that_blocks_for_longer_than_the_lease_is_not_taken_over(site):
    waiting, in_thread, in_loop = sessions = await site.sessions_on(site.workers[0], 3)
    sleep = {"sleep_seconds": 1.5 * LEASE_SECONDS}
    site.outside.hold(waiting)
    runs = [site.begin(waiting, "pay"), site.begin(in_thread, "block_thread", metadata=sleep)]
    await site.outside.booked(waiting, in_thread)
    runs.append(site.begin(in_loop, "block_loop", metadata=sleep))
    await runs[-1]
    site.outside.let_go()
    for session, run in zip(sessions, await asyncio.gather(*runs), strict=True):
        assert (run["output"], len(site.ledger[session])) == (f"receipt 1 for {session}", 1)
        assert resumptions(await verified_chain(site.client, session)) == []


async def test_after_kill_9_inside_a_tool_another_worker_goes_on_by_the_tools_effect(site, measured):
    victim, survivor = site.workers
    paying, transferring, reading, unattended, speaking = sessions = await site.sessions_on(victim, 5)
    site.outside.hold(*sessions)
    waited = [site.begin(paying, "pay"), site.begin(transferring, "transfer"), site.begin(reading, "look_up")]
    accepted = await site.begin(unattended, "transfer", wait=False)
    speech, listening = site.begin_stream(speaking, "speak")
    await site.outside.booked(paying, transferring, reading, unattended)
    await eventually(lambda: text_of(speech) == "Before ")

    victim.kill()
    killed = time.monotonic()
    site.outside.let_go()
    payment, transfer, read, _ = await asyncio.gather(*waited, listening)
    measured("seconds from kill -9 until every waiting client has its run", time.monotonic() - killed)
    await site.outside.booked(unattended, times=2)
    measured("seconds from kill -9 until a run with no client resumes", time.monotonic() - killed)

    assert (payment["status"], payment["effects"][0]["status"]) == ("waiting", "in_doubt")
    assert (read["status"], text_of(speech)) == ("completed", SPEECH)
    for run in (transfer, await site.ended(accepted)):
        first, second = site.ledger[run["session"]]
        assert (first.key, first.pid, second.pid) == (second.key, victim.pid, survivor.pid)
        assert (run["output"], [effect["status"] for effect in run["effects"]]) == (second.receipt, ["done"])
    (await site.decide(payment, "happened")).ok()
    assert (await site.ended(payment))["effects"][0]["status"] == "done"
    assert [entry.pid for entry in site.ledger[paying]] == [victim.pid]


async def test_a_frozen_worker_that_wakes_starts_nothing_and_its_late_result_settles_the_doubt(site, measured):
    frozen, other = site.workers
    paying, speaking = sessions = await site.sessions_on(frozen, 2)
    site.outside.hold(*sessions)
    payment, speech = site.begin(paying, "pay"), site.begin(speaking, "speak")
    await site.outside.booked(paying)
    await eventually(lambda: site.outside.model_calls[speaking])
    queued = (await site.client.send(speaking, f"pay {speaking}-next", wait=False)).ok()

    frozen.signal(signal.SIGSTOP)
    stopped = time.monotonic()
    try:
        site.outside.let_go()  # The answers wait in its sockets.
        payment, speech = await asyncio.gather(payment, speech)
        measured("seconds from SIGSTOP until every waiting client has its run", time.monotonic() - stopped)
        assert (payment["effects"][0]["status"], speech["output"]) == ("in_doubt", SPEECH)
        await site.ended(queued)
        before = await verified_chain(site.client, speaking)
    finally:
        frozen.signal(signal.SIGCONT)

    assert (await site.ended(payment))["output"] == f"receipt 1 for {paying}"
    settled = data_of(await verified_chain(site.client, paying), "doubt.settled")
    assert ([doubt["by"] for doubt in settled], len(site.ledger[paying])) == (["late_result"], 1)
    await site.ring_is(frozen, other)
    again = await site.client.send(speaking, "say again")
    assert (again.headers["Roost-Worker"], again.ok()["output"]) == (frozen.name, "Turn 4: again")
    after = await verified_chain(site.client, speaking)
    assert (after[: len(before)], {event["run"] for event in after[len(before) :]}) == (before, {again.json["id"]})
    assert [entry.pid for entry in site.ledger[f"{speaking}-next"]] == [other.pid]


async def test_a_tool_that_kills_its_process_fails_its_run_and_spares_its_neighbour(site):
    poison, innocent = await site.sessions_on(site.workers[0], 2)
    site.outside.hold(innocent)
    neighbour = await site.begin(innocent, "transfer", wait=False)
    await site.outside.booked(innocent)

    async def supervise():
        while True:
            await eventually(lambda: len(site.workers) < 2, seconds=180)
            await site.cluster.worker(APP, wait=False)

    supervisor = asyncio.create_task(supervise())
    try:
        accepted = await site.begin(poison, "crash", wait=False)
        for deaths in range(1, 6):
            await site.outside.booked(poison, times=deaths)
        run = await site.ended(accepted)
    finally:
        supervisor.cancel()
        site.outside.let_go()

    assert (run["status"], run["reason"]["code"], run["effects"][0]["status"]) == ("failed", "crash_loop", "in_doubt")
    assert (await site.ended(neighbour))["status"] == "completed"
    assert len({entry.key for entry in site.ledger[innocent]}) == 1
    assert (await site.client.send(poison, "say again")).ok()["status"] == "completed"
    assert len(site.ledger[poison]) == 5


async def test_an_approval_outlives_every_worker_and_redis(site, own_redis):
    (session,) = names(1)
    run = await site.begin(session, "release")
    assert (run["status"], site.ledger[session]) == ("waiting", [])
    for worker in site.workers:
        worker.kill()
    os.kill(own_redis.pid, signal.SIGKILL)
    assert (await site.client.get("/v1/decisions", limit=100)).ok()["decisions"][-1:] == run["decisions"]

    fresh = await site.worker()
    assert (await site.decide(run, "approve")).ok()["status"] == "approved"
    assert (await site.run(run))["output"] == f"receipt 1 for {session}"
    assert [(entry.pid, entry.approved_by) for entry in site.ledger[session]] == [(fresh.pid, "bob")]
