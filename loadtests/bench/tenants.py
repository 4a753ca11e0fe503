"""A tenant that floods the router, and what another one notices of it."""

import asyncio
import multiprocessing
import os
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import TypeVar

import uvloop

from loadtests.bench.meters import percentile
from loadtests.bench.sites import Roost, connect, scripted_model
from loadtests.bench.tables import show
from loadtests.bench.turns import Conversation, Refused, conversations, play

LIMIT_PER_SECOND = 20
FLOOD_PER_SECOND = 20 * LIMIT_PER_SECOND
CALM_PER_SECOND = 40
WINDOWS, WINDOW_SECONDS = 6, 4

T = TypeVar("T")


async def tenants() -> None:
    rows = [(f"{1000 * seconds:g} ms", *await _beside_a_flood(seconds)) for seconds in (0, 0.1)]
    heads = [
        "A model's reply",
        "p95 when quiet, ms",
        "At the limit, ms",
        "In the flood, ms",
        "Flood over quiet",
        "Served",
    ]
    show(f"One tenant sends {FLOOD_PER_SECOND} requests a second, with a limit of {LIMIT_PER_SECOND}", heads, rows)


async def _beside_a_flood(model_seconds: float) -> tuple[object, ...]:
    async def calm_turn() -> float:
        return (await conversations(site, 1)[0].turn()).seconds

    loop, statuses = asyncio.get_running_loop(), Counter()
    seconds_beside = {0: [], LIMIT_PER_SECOND: [], FLOOD_PER_SECOND: []}
    async with scripted_model(model_seconds) as model, Roost(model) as site:
        await site.command("tenants", "set", "noisy", f"--requests-per-second={LIMIT_PER_SECOND}")
        headers = await site.sign_in("noisy")
        await play(conversations(site, 32), 5)
        # A real flood comes from other machines. This one has a process of its own, which yields the cores to the rest.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.nice, (19,)) as apart:
            await loop.run_in_executor(apart, _flood, site.port, headers, FLOOD_PER_SECOND, 2)
            for _, rate in product(range(WINDOWS), seconds_beside):
                other = loop.run_in_executor(apart, _flood, site.port, headers, rate, WINDOW_SECONDS)
                seconds_beside[rate] += await _arrivals(calm_turn, CALM_PER_SECOND, WINDOW_SECONDS)
                answers = await other
                if rate == FLOOD_PER_SECOND:
                    statuses.update(answers)
    if statuses.keys() != {200, 429}:
        raise SystemExit(f"The flood should be answered with 200 and 429 alone, and got {dict(statuses)}.")
    quiet, lawful, flooded = (1000 * percentile(seconds, 0.95) for seconds in seconds_beside.values())
    return quiet, lawful, flooded, flooded / quiet, f"{statuses[200]:,} of {statuses.total():,}"


def _flood(port: int, headers: Mapping[str, str], per_second: int, seconds: float) -> list[int]:
    async def flood() -> list[int]:
        async def status() -> int:
            try:
                await Conversation(http, headers).turn()
            except Refused as refusal:
                return refusal.status
            return 200

        async with connect(port) as http:
            return await _arrivals(status, per_second, seconds)

    return uvloop.run(flood())


async def _arrivals(call: Callable[[], Awaitable[T]], per_second: int, seconds: float) -> list[T]:
    """Calls start at random times, whether or not the earlier ones have been answered."""
    start, calls = time.perf_counter(), []
    for at in sorted(random.uniform(0, seconds) for _ in range(round(per_second * seconds))):
        await asyncio.sleep(start + at - time.perf_counter())
        calls.append(asyncio.ensure_future(call()))
    return await asyncio.gather(*calls)
