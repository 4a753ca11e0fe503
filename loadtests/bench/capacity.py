"""One router and one worker at their limits: many streams, more callers than places, and a long run."""

import asyncio
import time

from loadtests.bench.meters import memory_mb, percentile
from loadtests.bench.sites import Roost, scripted_model
from loadtests.bench.tables import show
from loadtests.bench.turns import Refused, conversations, play

STREAMS = 2000
MAX_RUNS = 100
RETRY_SECONDS = 1
"""What a refusal's Retry-After asks for."""
SOAK_CACHE = "8MiB"
"""Small, so that it is full within two minutes, and any later growth is a leak."""


async def streams() -> None:
    """An error, or an answer that is not whole, ends the benchmark."""
    async with scripted_model(seconds=15) as model, Roost(model) as site:
        playing = asyncio.create_task(play(conversations(site, STREAMS), 1, STREAMS, stream=True))
        most = 0
        while not (await asyncio.wait([playing], timeout=1))[0]:
            most = max(most, await site.database.fetchval("SELECT count(owner) FROM roost_sessions"))
        answered = len(playing.result())
        if most < STREAMS:
            raise SystemExit(f"Only {most} of the {STREAMS} turns were under way at once.")
        row = (answered, most, *(memory_mb(site, role, peak=True) for role in ("router", "worker")))
    heads = ["Answered in full", "Most runs at once", "Router's peak, MB", "Worker's peak, MB"]
    show(f"{STREAMS:,} streamed turns, on a model that takes 15 s a reply", heads, [row])


async def overload() -> None:
    async with scripted_model(seconds=0.25) as model, Roost(model, ROOST_MAX_RUNS=str(MAX_RUNS)) as site:
        await play(conversations(site, 32), 1)
        rows = [await _press(site, callers, seconds=8) for callers in (MAX_RUNS, 2 * MAX_RUNS, 5 * MAX_RUNS)]
    heads = ["Callers", "Turns a second", "Refusals a second", "A refusal's p50, ms", "A refusal's p95, ms"]
    show(f"--max-runs {MAX_RUNS}, on a model that takes 0.25 s a reply", heads, rows)


async def _press(site: Roost, callers: int, seconds: float) -> tuple[object, ...]:
    """Callers arrive over the first second, which is not counted. One who is refused tries again shortly."""
    start = time.perf_counter() + 1
    done, refusals = 0, []

    async def caller(place: int) -> None:
        nonlocal done
        await asyncio.sleep(place / callers)
        (conversation,) = conversations(site, 1)
        while (began := time.perf_counter()) < start + seconds:
            try:
                await conversation.turn()
                done += start <= time.perf_counter() < start + seconds
            except Refused as refusal:
                if refusal.status not in (429, 503):
                    raise
                if began >= start:
                    refusals.append(1000 * (time.perf_counter() - began))
                await asyncio.sleep(RETRY_SECONDS)

    await asyncio.gather(*map(caller, range(callers)))
    waits = (percentile(refusals, share) if refusals else "" for share in (0.5, 0.95))
    return callers, done / seconds, len(refusals) / seconds, *waits


async def soak(minutes: int = 10) -> None:
    """New sessions all the time, of ten turns each, half of them streamed."""
    async with scripted_model(seconds=0.2) as model, Roost(model, ROOST_CACHE_BYTES=SOAK_CACHE) as site:
        rows, turns, start = [], 0, time.monotonic()
        for minute in range(1, minutes + 1):
            while time.monotonic() < start + 60 * minute:
                halves = (play(conversations(site, 16), 10, stream=stream) for stream in (False, True))
                turns += sum(map(len, await asyncio.gather(*halves)))
            rows.append((minute, turns, memory_mb(site, "router"), memory_mb(site, "worker")))
    show(f"A soak, with a cache of {SOAK_CACHE}", ["Minute", "Turns so far", "Router, MB", "Worker, MB"], rows)
