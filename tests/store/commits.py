"""Sample commits and rows, and a way to wait for a statement that is held up."""

import os

from msgspec import Raw

from roost.kernel.chain import GENESIS, SALT_BYTES, seal
from roost.kernel.events import DecisionOpened
from roost.store.interface import Commit, Receipt, SessionKey, Verdict, WorkerRow
from tests.support.waiting import eventually

KEY = SessionKey("bank", "s1")
LEASE_MS = 10_000
RECEIPT = Receipt("ab" * 16, "r2-x")


def commit(after=None, data=(b"{}",), *, key=KEY, lease="a", at_ms=1000, keep=False, agent="payments", **rest):
    """The commit that follows the commit `after`, with one event for each item of `data`."""
    version, head = 0, GENESIS
    if after:
        key = after.key
        version, head = (after.events[-1].seq, after.events[-1].hash) if after.events else (after.version, after.head)
    events, previous = [], head
    for seq, item in enumerate(data, version + 1):
        events.append(seal(previous, seq, "a.kind", "r2-x" if seq > 1 else "", at_ms, item, os.urandom(SALT_BYTES)))
        previous = events[-1].hash
    return Commit(key, agent, rest.pop("user", None), version, head, lease, at_ms, events, keep, **rest)


async def write(store, *arguments, **options):
    written = commit(*arguments, **options)
    assert await store.sessions.append(written) is Verdict.COMMITTED
    return written


def opened(decision):
    return DecisionOpened(decision, "approval", "r2-x", "4.0", "pay", Raw(b'{"a\\u0000":1.10}'), 1000)


def worker(lease, name="w", state="active"):
    return WorkerRow(lease, name, "http://127.0.0.1:1", ("payments",), state)


async def until_blocked_by(connection):
    blocked = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    await eventually(lambda: connection.fetchval(blocked))
