"""Applying the migrations, and checking that they have been applied."""

import asyncio
import logging
import secrets
from importlib.resources import files

import asyncpg

from roost.errors import SetupError
from roost.store.postgres.connection import Connection, single_use
from roost.store.postgres.url import DatabaseUrl, parse_url

MIGRATE_SECONDS = 3600.0
_LOCK = int.from_bytes(b"roost")
_TABLE_WAIT_MS = 1500
"""Statements queue behind a migration that waits for a table. This is less than they will wait, and more than the
second after which Postgres cancels an autovacuum that is in the way."""
_PAUSE_SECONDS = 5.0

log = logging.getLogger(__name__)


async def migrate(url: str) -> list[str]:
    """Apply the migrations that are missing, all or none, and return their names."""
    async with single_use(parse_url(url), MIGRATE_SECONDS) as connection:
        # Whatever the server's default, each statement must see what the lock's last holder committed.
        # Any failure but a busy table drops the connection, which rolls everything back.
        await connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_LOCK})")
        # The advisory lock is kept through the pauses, so that many pods hold traffic up no more than one does.
        await connection.execute(f"SET LOCAL lock_timeout = {_TABLE_WAIT_MS}; SAVEPOINT unchanged")
        while True:
            try:
                applied = await _apply_missing(connection)
                break
            except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
                await connection.execute("ROLLBACK TO unchanged")
                log.warning("A table is held by a long transaction, such as a backup. The migration will try again.")
                await asyncio.sleep(_PAUSE_SECONDS)
        await connection.execute("COMMIT")
    return applied


async def _apply_missing(connection: Connection) -> list[str]:
    await connection.execute(
        "CREATE TABLE IF NOT EXISTS roost_migrations"
        " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
    )
    missing = await _missing(connection)
    for name, sql in missing.items():
        await connection.execute(sql)
        await connection.execute("INSERT INTO roost_migrations (name) VALUES ($1)", name)
    await connection.execute(
        "INSERT INTO roost_cluster (secret) VALUES ($1) ON CONFLICT DO NOTHING", secrets.token_urlsafe(32)
    )
    return list(missing)


async def check_schema(connection: Connection, url: DatabaseUrl) -> None:
    """Migrations that this release does not know are fine: each only adds what older releases can run beside."""
    if await connection.fetchval("SELECT to_regclass('roost_migrations') IS NULL"):
        raise SetupError("schema_missing", f"The database at {url.place} has no Roost schema. Run `roost migrate`.")
    if missing := await _missing(connection):
        raise SetupError(
            "schema_too_old",
            f"The schema at {url.place} is too old: it lacks {', '.join(missing)}. Run `roost migrate`.",
        )


async def _missing(connection: Connection) -> dict[str, str]:
    applied = {name for (name,) in await connection.fetch("SELECT name FROM roost_migrations")}
    return {name: sql for name, sql in _migrations().items() if name not in applied}


def _migrations() -> dict[str, str]:
    scripts = (script for script in files("roost_migrations").iterdir() if script.name.endswith(".sql"))
    return dict(sorted((script.name.removesuffix(".sql"), script.read_text("utf-8")) for script in scripts))
