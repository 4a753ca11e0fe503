"""Waiting for a condition instead of sleeping."""

import asyncio
import inspect
import time


async def eventually(condition, *, seconds=30, every=0.02):
    """Call `condition`, plain or async, until it returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            name = getattr(condition, "__qualname__", condition)
            raise AssertionError(f"{name} was still {value!r} after {seconds} s")
        await asyncio.sleep(every)
