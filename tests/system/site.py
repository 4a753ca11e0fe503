"""Routers and workers that serve the bank. Starting a process is dear, so a module's tests share them."""

import asyncio
import itertools
import os
from contextlib import AsyncExitStack, asynccontextmanager

from tests.support.client import Client, session_path
from tests.support.cluster import Cluster
from tests.support.waiting import eventually
from tests.system.outside import APP, Outside

FULL_LENGTH = bool(os.environ.get("FULL_LENGTH"))
"""Set by `make test-full-length`: the default lease, and outages and silences as long as the docs say."""
LEASE_SECONDS = 10 if FULL_LENGTH else 4
SHORT_LEASE = {} if FULL_LENGTH else {"ROOST_LEASE_SECONDS": str(LEASE_SECONDS)}

_numbers = itertools.count(1)


def names(count):
    """New names, each good as a session's id and as a payment's reference."""
    return [f"n{next(_numbers)}" for _ in range(count)]


class Site:
    def __init__(self, cluster, outside, stack):
        self.cluster, self.outside, self.ledger, self._stack = cluster, outside, outside.ledger, stack
        self._clients = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, database_url, log_dir, *, redis_url=None, env=None):
        async with AsyncExitStack() as stack:
            outside = await stack.enter_async_context(Outside())
            # On a busy machine, a worker can take longer to start than a router holds requests by default.
            env = {**outside.env, "ROOST_HOLD_SECONDS": "90", **(env or {})}
            cluster = await stack.enter_async_context(Cluster(database_url, log_dir, redis_url=redis_url, env=env))
            yield cls(cluster, outside, stack)

    @property
    def workers(self):
        return [worker for worker in self.cluster.workers if worker.running]

    @property
    def routers(self):
        return [router for router in self.cluster.routers if router.running]

    @property
    def clients(self):
        """One for each router. None of them ever retries."""
        return [self._clients[router] for router in self.routers]

    @property
    def client(self):
        return self.clients[0]

    async def fill(self, *, routers, workers):
        """Start what is missing, and wait until every router's ring is these workers."""
        starts = [self.router() for _ in range(routers - len(self.routers))]
        await asyncio.gather(*starts, *(self.worker() for _ in range(workers - len(self.workers))))
        await self.ring_is(*self.workers)

    async def router(self, *flags, env=None):
        router = await self.cluster.router("--no-auth", *flags, env=env, wait=False)
        self._clients[router] = await self._stack.enter_async_context(Client(router.url))
        await router.ready()
        return router

    async def worker(self, *flags, env=None):
        worker = await self.cluster.worker(APP, *flags, env=env, wait=False)
        await worker.ready()
        return worker

    async def ring_is(self, *workers):
        async def routers_agree():
            views = [(await client.get("/v1/cluster")).json.get("workers") for client in self.clients]
            rings = [view is not None and {w["name"] for w in view if w["state"] == "active"} for view in views]
            return all(ring == {worker.name for worker in workers} for ring in rings)

        await eventually(routers_agree, seconds=60, every=0.1)

    async def sessions_on(self, worker, count):
        """New sessions that the ring gives to this worker. Each has had one turn."""
        found = []
        for session in names(100 * count):
            response = await self.client.send(session, "say hello")
            if response.ok() and response.headers["Roost-Worker"] == worker.name:
                found.append(session)
            if len(found) == count:
                return found
        raise AssertionError(f"{worker.name} is given no sessions")

    def begin(self, session, verb, **fields):
        """Send a message whose reference is its session's id, as a task that gives the run."""

        async def run():
            return (await self.client.send(session, f"{verb} {session}", **fields)).ok()

        return asyncio.create_task(run())

    def begin_stream(self, session, verb):
        """The same with a stream: its frames so far, and a task that ends with it."""
        frames = []

        async def read():
            async for frame in self.client.stream(session, f"{verb} {session}"):
                frames.append(frame)

        return frames, asyncio.create_task(read())

    async def run(self, run, *, wait=True):
        """A run, read again."""
        path = f"{session_path(run['session'])}/runs/{run['id']}"
        return (await self.client.get(path, wait=str(wait).lower())).ok()

    async def ended(self, run):
        """Wait for a run to end, in a way that asks nothing of any worker."""

        async def final():
            now = await self.run(run, wait=False)
            return now["status"] in ("completed", "failed", "cancelled", "exhausted") and now

        return await eventually(final, seconds=90, every=0.1)

    async def decide(self, run, answer, client=None):
        (decision,) = run["decisions"]
        return await (client or self.client).post(f"/v1/decisions/{decision['id']}", {"answer": answer, "user": "bob"})
