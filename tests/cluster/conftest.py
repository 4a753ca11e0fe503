import asyncio

import pytest

from roost.errors import StoreUnavailable
from roost.store.twin import TwinStore


class FaultyWorkers:
    """The twin's leases, with a switch for an outage and a gate that holds each reply back."""

    def __init__(self):
        self.table = TwinStore().workers
        self.down = False
        self.gate = None
        self.calls = []

    def __getattr__(self, method):
        async def call(*arguments):
            self.calls.append(method)
            if self.down:
                raise StoreUnavailable("The database is down.")
            result = await getattr(self.table, method)(*arguments)
            if self.gate:
                await self.gate.wait()
            return result

        return call


@pytest.fixture
def workers():
    return FaultyWorkers()


@pytest.fixture
async def background():
    """Starts a task that lasts until the end of the test."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
