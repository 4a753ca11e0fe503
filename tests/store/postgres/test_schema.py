import asyncio
import sys

import asyncpg
import pytest

from roost.errors import SetupError
from roost.store.postgres import migrate, open_store, schema
from tests.store.commits import until_blocked_by, write


async def secret_of(url):
    async with open_store(url) as store:
        return await store.workers.secret()


async def test_five_migrations_at_once_apply_once_and_keep_one_secret(empty_database_url, database_url):
    applied = sorted(await asyncio.gather(*(migrate(empty_database_url) for _ in range(5))))
    assert applied[:4] == [[]] * 4
    assert applied[4][0] == "0001_initial"
    secret = await secret_of(empty_database_url)
    assert await migrate(empty_database_url) == []
    assert await secret_of(empty_database_url) == secret != await secret_of(database_url)


async def test_a_migration_that_is_killed_midway_leaves_nothing_behind(empty_database_url):
    blocker = await asyncpg.connect(empty_database_url)
    await blocker.execute("BEGIN; CREATE TABLE roost_keys ()")  # The migration makes this table near its end.
    script = "import asyncio, sys; from roost.store.postgres import migrate; asyncio.run(migrate(sys.argv[1]))"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script, empty_database_url)
    try:
        await until_blocked_by(blocker)
    finally:
        process.kill()
        await process.wait()
        await blocker.close()
    assert "0001_initial" in await migrate(empty_database_url)
    async with open_store(empty_database_url) as store:
        await write(store)


async def test_a_missing_schema_says_what_to_run(empty_database_url):
    with pytest.raises(SetupError, match=r"no Roost schema. Run `roost migrate`"):
        await secret_of(empty_database_url)


async def test_a_newer_schema_is_fine_and_an_older_one_says_what_to_run(database_url, sql):
    await sql.execute("INSERT INTO roost_migrations (name) VALUES ('9999_later')")
    assert await secret_of(database_url)
    await sql.execute("DELETE FROM roost_migrations WHERE name = '0001_initial'")
    with pytest.raises(SetupError, match=r"too old.*`roost migrate`"):
        await secret_of(database_url)


async def test_a_migration_that_waits_for_a_backup_does_not_stop_the_release_that_serves(database_url, monkeypatch):
    monkeypatch.setattr(schema, "_migrations", lambda: {"9999_later": "ALTER TABLE roost_sessions ADD later text"})
    backup, serving = await asyncpg.connect(database_url), await asyncpg.connect(database_url)
    await backup.execute("BEGIN; LOCK roost_sessions IN ACCESS SHARE MODE")  # As pg_dump does, until it ends.
    migration = asyncio.create_task(migrate(database_url))
    try:
        await until_blocked_by(backup)
        assert await serving.fetchval("SELECT count(*) FROM roost_sessions", timeout=10) == 0
        assert not migration.done()
    finally:
        await backup.close()
        await serving.close()
        applied = await migration
    assert applied == ["9999_later"]
