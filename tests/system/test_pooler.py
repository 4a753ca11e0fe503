"""The whole product behind PgBouncer in transaction mode, with two server connections and no Redis."""

import asyncio

import pytest

from tests.store.postgres.test_pooler import pooled_url  # noqa: F401
from tests.support.client import text_of
from tests.system.record import resumptions, verified_chain
from tests.system.site import Site, names

pytestmark = pytest.mark.pgbouncer


async def test_runs_streams_approvals_takeover_and_drain_work_behind_pgbouncer(pooled_url, tmp_path):  # noqa: F811
    async def converse(session):
        assert text_of([frame async for frame in site.client.stream(session, "say hello")]) == "Turn 1: hello"
        run = await site.begin(session, "release")
        (await site.decide(run, "approve")).ok()
        assert ((await site.run(run))["output"], len(site.ledger[session])) == (f"receipt 1 for {session}", 1)
        assert resumptions(await verified_chain(site.client, session)) == ["waiting"]

    async with Site.open(pooled_url, tmp_path) as site:
        migration = await site.cluster.command("migrate")
        assert migration.returncode == 0, migration.stderr
        await site.fill(routers=1, workers=2)
        await asyncio.gather(*map(converse, names(20)))

        victim, survivor = site.workers
        (session,) = await site.sessions_on(victim, 1)
        site.outside.hold(session)
        transfer = site.begin(session, "transfer")
        await site.outside.booked(session)
        victim.kill()
        site.outside.let_go()
        assert (await transfer)["output"] == f"receipt 2 for {session}"
        assert len({entry.key for entry in site.ledger[session]}) == 1
        assert await survivor.stop() == 0
