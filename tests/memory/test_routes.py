"""The memory routes, on a real router and worker."""

import asyncio
import json
from contextlib import AsyncExitStack

import asyncpg
import pytest
import pytest_asyncio

from tests.router.conftest import Site

pytestmark = pytest.mark.asyncio(loop_scope="module")

PATH = "/v1/memories"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(postgres, migrated_template, tmp_path_factory):
    postgres.start()
    connection = await asyncpg.connect(postgres.url)
    await connection.execute(f"CREATE DATABASE memories TEMPLATE {migrated_template}")
    await connection.close()
    async with AsyncExitStack() as stack:
        site = await Site.open(stack, postgres.url_of("memories"), tmp_path_factory.mktemp("memories"))
        await asyncio.gather(site.cluster.router(), site.worker("tests/memory/app.py"))
        yield site


async def listed(client, **filters):
    return [memory["text"] for memory in (await client.get(PATH, **filters)).ok()["memories"]]


async def recalled(client, session, user):
    output = (await client.send(session, "tea", user=user)).ok()["output"]
    return [memory["text"] for memory in json.loads(output)["memories"]]


async def test_the_agent_and_the_routes_see_each_others_memories_and_a_deleted_session_takes_its_own(site):
    admin = await site.client("both-ways", "admin")
    run = (await admin.send("s", "user: green tea\0", user="alice")).ok()
    (await admin.send("s", "session: tea for now")).ok()
    added = (await admin.post(PATH, {"agent": "desk", "text": "Tea is at four."})).ok()
    [memory] = (await admin.get(PATH, user="alice")).ok()["memories"]
    assert [memory[key] for key in ("scope", "owner", "session", "run")] == ["user", "alice", "s", run["id"]]
    assert (added["run"], added["key_id"]) == (None, (await site.store.keys.all("both-ways"))[0].id)
    assert await recalled(admin, "s", "alice") == ["tea for now", "green tea\0", "Tea is at four."]
    assert (await admin.request("DELETE", "/v1/sessions/s")).status == 204
    assert await recalled(admin, "s", "bob") == ["Tea is at four."]
    assert await listed(admin) == ["green tea\0", "Tea is at four."]


async def test_memories_are_paged_and_erased_within_their_tenant_alone(site):
    admin, other = await site.client("own", "admin"), await site.client("other", "admin")
    ids = [(await admin.post(PATH, {"user": user, "text": f"tea {n}"})).ok()["id"] for n, user in enumerate("aaab")]
    first = (await admin.get(PATH, user="a", limit=2)).ok()
    rest = (await admin.get(PATH, user="a", after=first["next"])).ok()
    assert [memory["id"] for memory in first["memories"] + rest["memories"]] == ids[:3]
    assert (first["more"], rest["more"], await listed(admin, scope="shared")) == (True, False, [])
    assert (await listed(other), await recalled(other, "s", "a")) == ([], [])
    for client, status, erased in ((other, 404, 0), (admin, 204, 2)):
        assert (await client.request("DELETE", f"{PATH}/{ids[0]}")).status == status
        assert (await client.request("DELETE", f"{PATH}?user=a")).ok() == {"erased": erased}
    assert await listed(admin) == ["tea 3"]


async def test_an_idempotency_key_adds_one_memory(site):
    chat, key = await site.client("retries", "chat"), {"Idempotency-Key": "k"}
    replies = [await chat.post(PATH, {"user": "a", "text": text}, headers=key) for text in ("tea", "tea", "coffee")]
    assert (replies[0].ok(), replies[2].status, await listed(chat)) == (replies[1].ok(), 409, ["tea"])
    refused = await chat.post(PATH, {"user": "a", "text": "tea"}, headers={"Idempotency-Key": "k" * 256})
    assert (refused.status, refused.json["error"]["code"]) == (400, "invalid_idempotency_key")


async def test_what_cannot_be_done_is_refused_with_its_cause(site):
    chat, admin = await site.client("refusals", "chat"), await site.client("refusals", "admin")
    for body, status, cause in [
        ({"text": "tea"}, 400, "exactly one"),
        ({"text": "tea", "user": "a", "agent": "desk"}, 400, "exactly one"),
        ({"text": "tea", "user": "a", "scope": "shared"}, 400, "`scope`"),
        ({"text": " ", "user": "a"}, 400, "`text`"),
        ({"text": "x" * 4001, "user": "a"}, 400, "`text`"),
        ({"text": "tea", "user": "a\0"}, 400, "`user`"),
        ({"text": "tea", "session": "none"}, 404, "no session"),
        ({"text": "tea", "agent": "desk"}, 403, "`admin`"),
    ]:
        reply = await chat.post(PATH, body)
        assert (reply.status, cause in reply.json["error"]["message"]) == (status, True), body
    for rest, status in [("", 400), ("?scope=user", 400), ("?user=", 400), ("?user=%00", 400), ("/%00", 404)]:
        assert (await admin.request("DELETE", PATH + rest)).status == status, rest
    assert await listed(admin) == []
