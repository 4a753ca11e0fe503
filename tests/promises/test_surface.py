"""Programs keep working. To record what has been added: ADD_TO_SURFACE=1 make test ARGS=tests/promises"""

import asyncio
import os
from pathlib import Path

import pytest

from tests.promises import surface
from tests.support.client import Client
from tests.support.cluster import Cluster

PROMISED = Path(__file__).with_name("surface.txt")


async def test_the_public_surface_only_grows_and_all_of_it_is_listed(database_url, tmp_path):
    now = {*surface.python_facts(), *surface.command_facts(), *surface.setting_facts()}
    async with Cluster(database_url, tmp_path) as cluster:
        router, worker = await asyncio.gather(cluster.router(), cluster.worker(Path(__file__).with_name("app.py")))
        client = await cluster.client()
        (await client.send("s", "Hello")).ok()
        now |= set(surface.http_facts((await client.get("/openapi.json")).ok()))
        for process in (router, worker):
            async with Client(process.url) as scraper:
                now |= set(surface.metric_facts((await scraper.get("/metrics")).text))

    promised = set(PROMISED.read_text().splitlines())
    assert surface.breaks(promised, now) == []
    if os.environ.get("ADD_TO_SURFACE"):
        PROMISED.write_text("".join(f"{fact}\n" for fact in sorted(now)))
    else:
        assert sorted(now - promised) == [], "These are new, and will be kept for good. See this file's first line."


def facts_of(function):
    return {"f", *surface._signature("f", function)}


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, c=2: None, True),
        (lambda a=0, b=1: None, True),
        (lambda a: None, False),
        (lambda a, b: None, False),
        (lambda a, b=2: None, False),
        (lambda a, c=2, b=1: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda renamed, b=1: None, False),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(later, compatible):
    assert (surface.breaks(facts_of(lambda a, b=1: None), facts_of(later)) == []) == compatible
