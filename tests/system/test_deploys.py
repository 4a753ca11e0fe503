"""Two routers and three workers that come and go, with Redis and without."""

import asyncio
import itertools
import signal

import pytest
import pytest_asyncio

from tests.support.client import text_of
from tests.support.waiting import eventually
from tests.system.outside import SPEECH
from tests.system.record import data_of, resumptions, verified_chain
from tests.system.site import Site, names

pytestmark = pytest.mark.asyncio(loop_scope="module")

FLEETS = [pytest.param(name, marks=pytest.mark.xdist_group(f"deploys-{name}")) for name in ("redis", "no_redis")]


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=FLEETS)
async def shared(request, new_database, redis, tmp_path_factory):
    redis.start()
    redis_url = redis.url if request.param == "redis" else None
    async with Site.open(await new_database(), tmp_path_factory.mktemp("deploys"), redis_url=redis_url) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared):
    await shared.fill(routers=2, workers=3)
    return shared


async def test_twenty_messages_at_once_through_two_routers_become_twenty_runs_in_a_row(site):
    (session,), refs = names(1), names(20)
    sent = [client.send(session, f"pay {ref}") for ref, client in zip(refs, itertools.cycle(site.clients))]
    runs = [response.ok() for response in await asyncio.gather(*sent)]
    assert [run["output"] for run in runs] == [f"receipt 1 for {ref}" for ref in refs]
    assert [len(site.ledger[ref]) for ref in refs] == [1] * 20
    chain = await verified_chain(site.client, session)
    accepted = [event["run"] for event in chain if event["kind"] == "message.accepted"]
    bounds = [(event["run"], event["kind"]) for event in chain if event["kind"] in ("run.started", "run.finished")]
    assert sorted(accepted) == sorted(run["id"] for run in runs)
    assert bounds == list(itertools.product(accepted, ("run.started", "run.finished")))


async def test_the_same_key_at_two_routers_is_one_run_and_another_body_is_refused(site):
    async def race(session):
        key = {"Idempotency-Key": "once"}
        sent = [client.send(session, f"pay {session}", headers=key) for client in site.clients * 2]
        runs = [response.ok() for response in await asyncio.gather(*sent)]
        runs.append((await site.clients[1].send(session, f"pay {session}", headers=key)).ok())
        assert runs == [runs[0]] * 5
        assert (len(site.ledger[session]), site.outside.model_calls[session]) == (1, 2)
        other = await site.client.send(session, "pay other", headers=key)
        assert (other.status, other.json["error"]["code"], site.ledger["other"]) == (409, "idempotency_conflict", [])

    await asyncio.gather(*map(race, names(10)))


@pytest.mark.parametrize("answers", [("approve", "deny"), ("deny", "approve"), ("approve", "approve")], ids="-".join)
async def test_answers_racing_at_two_routers_make_one_decision(site, answers):
    async def race(session):
        run = await site.begin(session, "release")
        responses = await asyncio.gather(*map(site.decide, [run, run], answers, site.clients))
        await site.ended(run)
        (closed,) = data_of(await verified_chain(site.client, session), "decision.closed")
        assert [response.status for response in responses] == [200 if a == closed["answer"] else 409 for a in answers]
        assert [entry.approved_by for entry in site.ledger[session]] == ["bob"] * (closed["answer"] == "approve")

    await asyncio.gather(*map(race, names(6)))


async def test_a_fourth_worker_takes_a_quarter_and_only_those_sessions_miss_the_cache(site, measured):
    sessions, turns = names(200), itertools.count(1)

    async def turn(client):
        """Who served each session, and which sessions missed the cache."""
        responses, number = [], next(turns)
        for start in range(0, len(sessions), 20):
            responses += await asyncio.gather(*(client.send(s, "say hello") for s in sessions[start : start + 20]))
        assert {response.ok()["output"] for response in responses} == {f"Turn {number}: hello"}
        headers = {session: response.headers for session, response in zip(sessions, responses, strict=True)}
        missed = {session for session in sessions if headers[session]["Roost-Cache"] == "miss"}
        return {session: headers[session]["Roost-Worker"] for session in sessions}, missed

    before, _ = await turn(site.clients[0])
    assert await turn(site.clients[1]) == (before, set())
    fourth = await site.worker("--drain-seconds", 1)
    await site.ring_is(*site.workers)
    after, missed = await turn(site.clients[0])
    moved = {session for session in sessions if after[session] != before[session]}
    assert {after[session] for session in moved} == {fourth.name}
    assert missed == moved
    assert 0.1 < len(moved) / len(sessions) < 0.4  # Five standard deviations each way.
    measured("share of sessions that moved to a fourth worker", len(moved) / len(sessions))

    # Their first workers still hold them a turn behind, and so write a version that the fourth has written.
    assert await fourth.stop() == 0
    await site.ring_is(*site.workers)
    assert await turn(site.clients[1]) == (before, moved)


async def test_forty_conversations_go_on_while_every_worker_is_replaced(site, measured):
    said, replacing = {session: [] for session in names(40)}, True

    async def converse(session, client):
        for verb in itertools.cycle(["pay", "transfer", "look_up"]):
            last, (ref,) = not replacing, names(1)
            site.outside.hold(ref)
            asyncio.get_running_loop().call_later(1.5, site.outside.let_go, ref)  # So a drain finds runs to finish.
            if verb == "transfer":
                output = text_of([frame async for frame in client.stream(session, f"{verb} {ref}")])
            else:
                output = (await client.send(session, f"{verb} {ref}")).ok()["output"]
            assert output == f"receipt 1 for {ref}"
            said[session] += [f"{verb} {ref}", output]
            if last:
                return

    old = site.workers
    async with asyncio.TaskGroup() as conversations:
        for session, client in zip(said, itertools.cycle(site.clients)):
            conversations.create_task(converse(session, client))
        for worker in old:
            await site.worker()
            assert await worker.stop() == 0
        replacing = False

    refs = [text.split()[1] for lines in said.values() for text in lines[::2]]
    assert {(len(site.ledger[ref]), site.outside.model_calls[ref]) for ref in refs} == {(1, 2)}
    assert {site.ledger[ref][0].pid for ref in refs} >= {worker.pid for worker in old}
    for session, lines in said.items():
        assert [message["content"] for message in await site.client.messages(session)] == lines
        assert "takeover" not in resumptions(await verified_chain(site.client, session))
    measured("turns during a replacement of every worker", len(refs))


async def test_runs_that_outlast_a_drain_are_handed_over_and_their_streams_go_on(site):
    leaving = await site.worker("--drain-seconds", 1)
    await site.ring_is(*site.workers)
    speaking, paying = await site.sessions_on(leaving, 2)
    site.outside.hold(speaking, paying)
    (speech, listening), (payment, watching) = site.begin_stream(speaking, "speak"), site.begin_stream(paying, "pay")
    await site.outside.booked(paying)
    await eventually(lambda: text_of(speech) == "Before ")
    queued = (await site.client.send(paying, "say queued", wait=False)).ok()

    leaving.signal(signal.SIGTERM)
    await eventually(lambda: site.outside.model_calls[speaking] == 2)
    assert leaving.running, "A started effect is waited for."
    site.outside.let_go()
    await asyncio.gather(listening, watching)

    assert await leaving.exited() == 0
    assert (text_of(speech), text_of(payment)) == (SPEECH, f"receipt 1 for {paying}")
    assert (await site.ended(queued))["output"] == "Turn 3: queued"
    for frames in (speech, payment):
        run = frames[-1].data
        events = [event for event in await site.client.events(run["session"]) if event["run"] == run["id"]]
        assert [frame.data for frame in frames if "seq" in frame.data] == events
        assert (run["status"], resumptions(events)) == ("completed", ["handover"])
    assert len(site.ledger[paying]) == 1
