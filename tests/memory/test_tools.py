"""`remember` and `recall`, as a model meets them."""

import json

import pytest

from roost import Agent, App, Runtime
from roost.testing import ScriptedModel, call


def obey(request):
    """Makes the call that the message spells out, and answers with its result."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    name, arguments = json.loads(last["content"])
    return call(name, **arguments)


def runtime_of(*agents):
    return Runtime(App(*agents), model=ScriptedModel(obey))


def agent(name="desk", memory=True, **settings):
    return Agent(name, "openai:gpt-5-mini", memory=memory, **settings)


async def remember(runtime, text, scope, **where):
    return await runtime.run(json.dumps(["remember", {"text": text, "scope": scope}]), **where)


async def recall(runtime, **where):
    return json.loads((await runtime.run(json.dumps(["recall", {"query": "tea"}]), **where)).output)


async def texts(runtime, **where):
    return [memory["text"] for memory in (await recall(runtime, **where))["memories"]]


async def test_each_scope_reaches_as_far_as_its_key():
    async with runtime_of(agent(memory="shared"), agent("other")) as runtime:
        for scope in ("session", "user", "shared"):
            await remember(runtime, f"{scope} tea", scope, session="s", user="alice", agent="desk")
        assert await texts(runtime, session="s") == ["session tea", "user tea", "shared tea"]
        assert await texts(runtime, user="alice", agent="desk") == ["user tea", "shared tea"]
        assert await texts(runtime, user="alice", agent="other") == ["user tea"]
        assert await texts(runtime, user="bob", agent="desk") == ["shared tea"]


async def test_a_write_whose_result_was_lost_is_stored_once_and_names_its_run():
    async with runtime_of(agent()) as runtime:
        runtime.lose_result("remember")
        run = await remember(runtime, "tea\0 茶 \ud83d", "user", session="s", user="alice")
        starts = [event for event in await runtime.events("s") if event.kind == "tool.started"]
        [memory] = (await recall(runtime, user="alice"))["memories"]
    assert (len(starts), [effect.status for effect in run.effects]) == (2, ["done"])
    assert (memory["text"], memory["run"]) == ("tea\0 茶 \ufffd", run.id)


@pytest.mark.parametrize(
    ("text", "scope", "user", "told"),
    [
        ("tea", "shared", "alice", "'session' or 'user'"),
        ("tea", "user", None, "has no user"),
        (" ", "session", "alice", "empty"),
        ("tea " * 1001, "session", "alice", "over 4000 characters"),
    ],
    ids=["no consent", "no user", "blank", "long"],
)
async def test_a_write_that_is_refused_says_why_and_stores_nothing(text, scope, user, told):
    async with runtime_of(agent()) as runtime:
        assert told in (await remember(runtime, text, scope, session="s", user=user)).output
        assert await texts(runtime, session="s") == []


async def test_recall_says_when_there_is_no_user():
    async with runtime_of(agent()) as runtime:
        assert "no user" in (await recall(runtime))["note"]


async def test_a_large_shared_tier_does_not_crowd_out_the_users_own():
    async with runtime_of(agent(memory="shared")) as runtime:
        await remember(runtime, "She once drank tea.", "user", user="alice")
        for _ in range(12):
            await remember(runtime, "tea tea tea", "shared", user="bob")
        assert await texts(runtime, user="alice") == ["She once drank tea.", *["tea tea tea"] * 10]


async def test_a_sub_agent_shares_the_session_and_the_user_but_not_the_shared_tier_or_its_consent():
    async def delegate(name, **arguments):
        return (await runtime.run(json.dumps(["clerk", {"task": json.dumps([name, arguments])}]), "s")).output

    async with runtime_of(agent(memory="shared", tools=[agent("clerk")])) as runtime:
        for scope in ("session", "user", "shared"):
            await remember(runtime, f"{scope} tea", scope, session="s", user="alice")
        seen = json.loads(await delegate("recall", query="tea"))["memories"]
        assert [memory["scope"] for memory in seen] == ["session", "user"]
        assert "'session' or 'user'" in await delegate("remember", text="tea", scope="shared")
