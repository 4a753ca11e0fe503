import pytest

from tests.observability.conftest import scrape
from tests.support.waiting import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="package"), pytest.mark.xdist_group("observability")]

MESSAGES = "/v1/sessions/{id}/messages"


async def test_requests_are_counted_by_route_with_their_cache_hits(site):
    router = site.cluster.routers[0]
    before = await scrape(router)
    for _ in range(2):
        await site.send("hello", "counted")
    assert [frame async for frame in site.client.stream("counted", "hello")][-1].event == "run"
    await site.client.get("/v1/sessions/counted")
    await site.client.post("/v1/sessions/counted/messages", {})
    grown = {name: value - before.get(name, 0) for name, value in (await scrape(router)).items()}
    assert {name: value for name, value in grown.items() if value and name[0].endswith("_total")} == {
        ("roost_requests_total", "POST", MESSAGES, "200"): 3,
        ("roost_requests_total", "POST", MESSAGES, "400"): 1,
        ("roost_requests_total", "GET", "/v1/sessions/{id}", "200"): 1,
        ("roost_cache_lookups_total", "miss"): 1,
        ("roost_cache_lookups_total", "hit"): 2,
    }
    assert grown["roost_request_seconds_count", "POST", MESSAGES] == 4


async def test_no_path_method_or_name_that_a_caller_chooses_makes_a_series(site):
    async def try_with(word, method):
        for path in (f"/{word}", f"/v1/sessions/{word}", f"/v1/sessions/a/{word}", f"/v1/decisions/{word}?{word}=1"):
            await site.client.get(path)
            await site.client.request(method, path)
        await site.client.send(word, "hello", agent=word)
        await site.client.send(f"{word}2", word, user=word)
        return {*await scrape(site.cluster.routers[0]), *await scrape(site.cluster.workers[0])}

    series = await try_with("chosen", "PUT")
    assert await try_with("picked", "PROPFIND") == series
    assert not [name for name in series if "chosen" in str(name) or "acme" in name]


async def test_open_decisions_and_doubts_are_counted_until_they_are_answered(site):
    async def counted():
        values = await scrape(site.cluster.routers[0])
        decisions = (await site.client.get("/v1/decisions")).ok()["decisions"]
        expected = len(decisions), sum(decision["kind"] == "in_doubt" for decision in decisions)
        return (values["roost_open_decisions",], values["roost_sessions_in_doubt",]) == expected and values

    await site.send("release")
    await site.send("wire")
    values = await eventually(counted, every=0.1)
    assert values["roost_open_decisions",] > values["roost_sessions_in_doubt",] > 0
    assert 0 < values["roost_oldest_decision_age_seconds",] < 600
    for decision in (await site.client.get("/v1/decisions")).ok()["decisions"]:
        answer = "deny" if decision["kind"] == "approval" else "happened"
        (await site.client.post(f"/v1/decisions/{decision['id']}", {"answer": answer})).ok()
    values = await eventually(counted, every=0.1)
    assert (values["roost_open_decisions",], values["roost_oldest_decision_age_seconds",]) == (0, 0)
