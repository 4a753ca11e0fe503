"""Postgres and Redis go away in the middle of effects."""

import asyncio
import os
import signal
import time
from contextlib import asynccontextmanager

import asyncpg
import pytest
import pytest_asyncio

from roost_cli.local import Postgres, Redis
from tests.support.client import text_of
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.system.outside import SPEECH
from tests.system.record import data_of, resumptions, verified_chain
from tests.system.site import FULL_LENGTH, LEASE_SECONDS, SHORT_LEASE, Site, names

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("outages")]

OUTAGE_SECONDS = 30 if FULL_LENGTH else 1.5 * LEASE_SECONDS
READ_ONLY_SECONDS = max(OUTAGE_SECONDS, 23)
"""A router can still read then, and sees no lease renewed. After 20 s of that it gives up on a frozen worker."""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    with Postgres(folder / "postgres", settings={"fsync": "off"}) as postgres, Redis(folder / "redis") as redis:
        async with (
            Proxy(postgres.url) as network,
            Site.open(network.url, folder, redis_url=redis.url, env=SHORT_LEASE) as site,
        ):
            site.postgres, site.redis, site.network = postgres, redis, network
            migration = await site.cluster.command("migrate")
            assert migration.returncode == 0, migration.stderr
            yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared):
    shared.redis.start()
    await shared.fill(routers=1, workers=2)
    return shared


@asynccontextmanager
async def restarted(site):
    await asyncio.to_thread(site.postgres.stop)
    try:
        yield
    finally:
        await asyncio.to_thread(site.postgres.start)


@asynccontextmanager
async def silent(site):
    site.network.go_silent()
    try:
        yield
    finally:
        await site.network.heal()


@asynccontextmanager
async def read_only(site):
    async def switch(value):
        await connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        await connection.execute("SELECT pg_reload_conf()")

    async def is_read_only():
        return await connection.fetchval("SHOW default_transaction_read_only") == "on"

    connection = await asyncpg.connect(site.postgres.url)
    try:
        await switch("on")
        await eventually(is_read_only)
        yield
    finally:
        await switch("off")
        await connection.close()


@pytest.mark.parametrize(
    ("outage", "seconds"), [(restarted, OUTAGE_SECONDS), (silent, OUTAGE_SECONDS), (read_only, READ_ONLY_SECONDS)]
)
async def test_a_postgres_outage_during_effects_causes_no_takeover_no_doubt_and_no_loss(
    site, outage, seconds, measured
):
    early, late, speaking = zip(*[await site.sessions_on(worker, 3) for worker in site.workers], strict=True)
    site.outside.hold(*early, *late, *speaking)
    payments = [site.begin(session, "pay") for session in early + late]
    streams = [site.begin_stream(session, "speak") for session in speaking]
    await site.outside.booked(*early, *late)
    await eventually(lambda: all(text_of(frames) for frames, _ in streams))
    (new,), key = names(1), {"Idempotency-Key": "once"}

    async with outage(site):
        over, waits = time.monotonic() + seconds, []
        site.outside.let_go(*early, *speaking)
        while len(waits) < 2 or time.monotonic() < over:
            began = time.monotonic()
            refused = await site.client.send(new, f"pay {new}", headers=key)
            waits.append(time.monotonic() - began)
            assert (refused.status, refused.json["error"]["code"]) == (503, "store_unavailable")
            assert "Retry-After" in refused.headers
            await asyncio.sleep(0.5)
        assert all([await process.answers("/healthz") for process in site.routers + site.workers])
        assert not site.ledger[new] and not any(payment.done() for payment in payments)
    back = time.monotonic()
    await asyncio.gather(*payments[: len(early)], *(listening for _, listening in streams))
    measured(f"seconds until held results are recorded, Postgres {outage.__name__}", time.monotonic() - back)
    measured(f"seconds to the slowest 503, Postgres {outage.__name__}", max(waits))
    await asyncio.sleep(1.2 * LEASE_SECONDS)  # Any takeover would have come by now.
    site.outside.let_go()

    for run in await asyncio.gather(*payments, site.begin(new, "pay", headers=key)):
        session = run["session"]
        assert run["output"] == f"receipt 1 for {session}"
        assert (len(site.ledger[session]), site.outside.model_calls[session]) == (1, 2)
    assert [text_of(frames) for frames, _ in streams] == [SPEECH] * 2
    for session in early + late + speaking:
        chain = await verified_chain(site.client, session)
        assert resumptions(chain) == data_of(chain, "tool.unknown") == data_of(chain, "model.failed") == []


@pytest.mark.parametrize("kind", ["message.accepted", "tool.started", "tool.finished", "run.finished"])
async def test_a_commit_whose_reply_is_dropped_counts_once(site, kind):
    (session,) = names(1)
    dropped = site.network.drop_reply_to(kind.encode())
    run = await site.begin(session, "pay")
    assert dropped.is_set()
    assert run["output"] == f"receipt 1 for {session}"
    assert (len(site.ledger[session]), site.outside.model_calls[session]) == (1, 2)
    chain = await verified_chain(site.client, session)
    assert [len(data_of(chain, once)) for once in ("message.accepted", "tool.finished", "run.finished")] == [1] * 3


async def test_a_worker_cut_off_from_postgres_loses_its_sessions_and_no_result(site):
    async with Proxy(site.postgres.url) as network:
        isolated = await site.worker(env={"ROOST_DATABASE_URL": network.url})
        await site.ring_is(*site.workers)
        (paying,) = await site.sessions_on(isolated, 1)
        site.outside.hold(paying)
        payment = site.begin(paying, "pay")
        await site.outside.booked(paying)

        network.go_silent()
        site.outside.let_go()
        payment = await payment
        assert payment["effects"][0]["status"] == "in_doubt"
        await network.heal()

        assert (await site.ended(payment))["output"] == f"receipt 1 for {paying}"
        assert await isolated.stop() == 0
    assert [entry.pid for entry in site.ledger[paying]] == [isolated.pid]


async def test_a_503_whose_commit_was_in_flight_carries_the_key_that_makes_a_retry_safe(site):
    (session,) = names(1)
    await site.begin(session, "say")
    dropped = site.network.drop_reply_to(b"message.accepted")
    sending = asyncio.create_task(site.client.send(session, f"pay {session}"))
    await dropped.wait()
    await site.network.refuse()
    refused = await sending
    await site.network.heal()
    assert (refused.status, refused.headers["x-should-retry"]) == (503, "false")

    await site.outside.booked(session)  # It was accepted after all.
    key = {"Idempotency-Key": refused.headers["Idempotency-Key"]}

    async def retry():
        response = await site.client.send(session, f"pay {session}", headers=key)
        return response.status != 503 and response.ok()

    run = await eventually(retry, every=0.2)
    assert (run["output"], len(site.ledger[session])) == (f"receipt 1 for {session}", 1)


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
async def test_with_redis_out_runs_go_on_and_workers_come_and_go(site, fault):
    leaving, staying = site.workers
    (session,) = await site.sessions_on(leaving, 1)
    site.outside.hold(session)
    payment = site.begin(session, "pay")
    await site.outside.booked(session)
    os.kill(site.redis.pid, fault)
    try:
        leaving.signal(signal.SIGTERM)
        joining = await site.worker()
        await site.ring_is(staying, joining)
        site.outside.let_go()
        assert ((await payment)["output"], await leaving.exited()) == (f"receipt 1 for {session}", 0)
        await site.sessions_on(joining, 1)
        run = await site.begin(session, "release")
        (await site.decide(run, "approve")).ok()
        assert (await site.run(run))["output"] == f"receipt 2 for {session}"
    finally:
        await asyncio.to_thread(site.redis.stop)
