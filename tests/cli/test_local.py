import asyncio
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import asyncpg
import psutil
import pytest
from redis import AuthenticationError
from redis import Redis as RedisClient

from roost.errors import SetupError
from roost_cli.local import Postgres, Redis, conda, postgres_programs
from roost_cli.local.child import Child
from tests.support.processes import all_gone, descendants
from tests.support.waiting import eventually

QUICK = {"fsync": "off"}


async def query(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def test_postgres_keeps_its_data_and_url_under_a_private_folder_with_a_long_odd_name(tmp_path):
    private = tmp_path / "it's $HOME, Ünï" / ("long " * 40)
    private.mkdir(parents=True)
    private.chmod(0o700)
    with Postgres(private / "pg", settings=QUICK) as server:
        url = server.url
        await query(url, "CREATE TABLE kept AS SELECT lower('Ü') AS letter")
        server.stop()
        with pytest.raises(OSError):
            await query(url, "SELECT 1")
        server.start()
        assert await query(url, "SELECT letter FROM kept") == "ü"

        os.kill(server.pid, signal.SIGKILL)
        await eventually(lambda: not server.running)
        # The pid file is stale, and its pid now belongs to something else.
        pid_file = private / "pg" / "data" / "postmaster.pid"
        pid_file.write_bytes(b"1\n" + pid_file.read_bytes().partition(b"\n")[2])
        server.start()
        assert await query(url, "SELECT letter FROM kept") == "ü"
    assert private.stat().st_mode & 0o777 == 0o700


async def test_postgres_listens_on_loopback_alone_and_wants_its_password(postgres):
    assert await query(postgres.url, "SHOW listen_addresses") == "127.0.0.1"
    with pytest.raises(asyncpg.InvalidPasswordError):
        await query(f"postgresql://roost:guess@127.0.0.1:{postgres.port}/postgres", "SELECT 1")
    assert (postgres.data_dir / "password").stat().st_mode & 0o077 == 0


def test_redis_wants_its_password_and_says_when_its_port_was_taken(tmp_path):
    with Redis(tmp_path / "a folder") as server:
        with (
            RedisClient(port=server.port, host="127.0.0.1", retry=None) as stranger,
            pytest.raises(AuthenticationError),
        ):
            stranger.get("key")
        url = server.url
        server.stop()
        with socket.create_server(("127.0.0.1", server.port)), pytest.raises(SetupError, match=str(server.port)):
            server.start()
        server.start()
        with RedisClient.from_url(url) as client:
            assert client.ping()


def test_a_folder_serves_one_server_at_a_time(redis, monkeypatch):
    monkeypatch.setattr("roost_cli.local.server._ORPHAN_SECONDS", 0)
    with pytest.raises(SetupError, match="in use by another"):
        Redis(redis.data_dir).start()


async def test_no_server_outlives_a_parent_that_is_killed(tmp_path):
    script = (
        "import signal, sys; from roost_cli.local import Postgres, Redis\n"
        "servers = Postgres('pg', settings={'fsync': 'off'}), Redis('redis')\n"
        "for server in servers: server.start()\n"
        "print(flush=True); signal.pause()"
    )
    parent = Child([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE)
    with parent.process.stdout as ready:
        await asyncio.to_thread(ready.readline)
    started = descendants(parent.pid)
    parent.wait_or_kill(0)
    assert any("postgres" in command for command in started.values())
    assert any("redis-server" in command for command in started.values())
    await eventually(lambda: all_gone(started), every=0.2)


@pytest.mark.timeout(900)  # The first run downloads them.
async def test_servers_that_are_not_installed_are_fetched_and_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres_programs, "_PLACES", ())
    with Postgres(tmp_path / "pg", settings=QUICK) as postgres, Redis(tmp_path / "redis") as redis:
        assert await query(postgres.url, "SELECT 1") == 1
        with RedisClient.from_url(redis.url) as client:
            assert client.ping()
        for server in (postgres, redis):
            assert Path(psutil.Process(server.pid).exe()).is_relative_to(conda.cache_folder().resolve())


def test_data_of_another_major_version_asks_for_that_version(tmp_path, monkeypatch):
    monkeypatch.setattr(conda, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setitem(sys.modules, "rattler", None)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "PG_VERSION").write_text("99\n")
    with pytest.raises(SetupError, match=r"postgresql 99 is not installed.*`dev` extra"):
        Postgres(tmp_path).start()
    assert (tmp_path / "data" / "PG_VERSION").read_text() == "99\n"


def test_a_postgres_with_no_initdb_beside_it_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "postgres").write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 17.0'\n")
    (tmp_path / "postgres").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert (postgres_programs.find_programs(None, {}) / "initdb").exists()
