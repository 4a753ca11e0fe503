"""What a long history costs: in storage, and when a worker has to load it."""

import asyncio
from itertools import product

from loadtests.bench.compare import NEVER_COMPACT
from loadtests.bench.meters import Bill
from loadtests.bench.sites import TENANT, Roost, scripted_model
from loadtests.bench.tables import show
from loadtests.bench.turns import Conversation, conversations, play

LONG_TENANT = "0f8fad5b-d9cb-469f-a165-70867728950e"
SMALL_WINDOW_TOKENS = "20000"
"""About 40 turns lie between two compactions."""


async def storage() -> None:
    """Each has a database of its own. The agent compacts at the model's window, and the summaries are counted."""
    rows = []
    async with scripted_model() as model:
        for turn, sessions, span, tenant in ((20, 100, 20, TENANT), (2000, 6, 400, TENANT), (20, 100, 20, LONG_TENANT)):
            async with Roost(model) as site:
                site.headers = await site.sign_in(tenant)
                group, bill = conversations(site, sessions, whole=False), Bill()
                await play(group, turn - span // 2)
                async with bill.window(site):
                    bill.turns += await play(group, span)
                rows.append((turn, len(tenant), len(bill.turns), bill.each("stored")))
    show(
        "Storage, with indexes",
        ["Around turn", "Characters in the tenant's name", "Turns measured", "Bytes a turn"],
        rows,
    )


async def misses() -> None:
    async with scripted_model() as model:
        async with Roost(model, BENCH_CONTEXT_TOKENS=NEVER_COMPACT) as site:
            group = conversations(site, 16)
            await play(group, 190)
            rows = await _warm_and_cold(site, {"200 turns, not compacted": group}, turns=4)
        async with Roost(model, BENCH_CONTEXT_TOKENS=SMALL_WINDOW_TOKENS) as site:
            short, long = (conversations(site, 3, whole=False) for _ in range(2))
            await asyncio.gather(play(short, 420), play(long, 4920))
            rows += await _warm_and_cold(
                site, {"500 turns, compacted": short, "5,000 turns, compacted": long}, turns=41
            )
    heads = ["Session", "Warm turn, ms", "A miss adds, ms", "In warm turns", "A miss adds in Postgres, ms"]
    show("Cache misses, one turn at a time", heads, rows)


async def _warm_and_cold(site: Roost, groups: dict[str, list[Conversation]], turns: int) -> list[tuple[object, ...]]:
    """Workers with a cache and with none alternate, and on each the groups do, turn by turn."""
    bills = {(name, cached): Bill() for name in groups for cached in (True, False)}
    for cached in (True, False, False, True):
        await site.replace_worker(**{} if cached else {"ROOST_CACHE_BYTES": "0"})
        await play(conversations(site, 4, whole=False), 10)
        for group in groups.values():
            await play(group, 1)
        for _, name in product(range(turns), groups):
            async with bills[name, cached].window(site):
                bills[name, cached].turns += await play(groups[name], 1, at_once=1)
    if any(turn.cached != cached for (_, cached), bill in bills.items() for turn in bill.turns):
        raise SystemExit("A turn that was meant to be a hit was a miss, or the reverse.")
    rows = []
    for name in groups:
        warm, cold = bills[name, True], bills[name, False]
        added = cold.each("python") - warm.each("python")
        in_postgres = cold.each("postgres") - warm.each("postgres")
        rows.append((name, warm.each("python"), added, added / warm.each("python"), in_postgres))
    return rows
