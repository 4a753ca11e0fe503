"""Opening the store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from roost.store.postgres.connection import TIMEOUT_SECONDS, connect, is_pooled, single_use
from roost.store.postgres.decisions import PostgresDecisions
from roost.store.postgres.keys import PostgresKeys
from roost.store.postgres.memories import PostgresMemories
from roost.store.postgres.pool import Pool
from roost.store.postgres.schema import check_schema
from roost.store.postgres.sessions import PostgresSessions
from roost.store.postgres.tenants import PostgresTenants
from roost.store.postgres.url import parse_url
from roost.store.postgres.workers import PostgresWorkers


class PostgresStore:
    """A `Store`, made by `open_store`. `pool` is for others who keep tables in the same database."""

    def __init__(self, pool: Pool, lease_pool: Pool) -> None:
        self.pool = pool
        self.sessions = PostgresSessions(pool)
        self.decisions = PostgresDecisions(pool)
        self.tenants = PostgresTenants(pool)
        self.keys = PostgresKeys(pool)
        self.memories = PostgresMemories(pool)
        self.workers = PostgresWorkers(lease_pool)


@asynccontextmanager
async def open_store(url: str, pool_size: int = 8, pooler: bool | None = None) -> AsyncIterator[PostgresStore]:
    """Check the schema, and hold at most `pool_size` connections, and one more for leases.

    `pooler` says whether a pooler such as PgBouncer is in between. None finds that out.
    """
    address = parse_url(url)
    async with single_use(address, TIMEOUT_SECONDS) as connection:
        await check_schema(connection, address)
        pooled = await is_pooled(connection)
    if pooler is None:
        pooler = pooled
    elif pooled and not pooler:
        # If the setting is wrong, fail now and not at the first message.
        (await connect(address, pooler=False)).terminate()
    with (
        closing(Pool(address, pool_size, pooler=pooler)) as pool,
        closing(Pool(address, 1, pooler=pooler)) as lease_pool,
    ):
        yield PostgresStore(pool, lease_pool)
