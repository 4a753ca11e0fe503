import asyncio
import io
import json
import re
from pathlib import Path

import openai
import pytest

from tests.openai_compatible.asking import ask, turns
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="package")
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])

PATH = "/v1/chat/completions"


def seen(site):
    return [message["content"] for message in site.model.requests[-1]["messages"]]


async def stored(admin, session="s"):
    return [message["content"] for message in await admin.messages(session)]


async def sessions(admin):
    return (await admin.get("/v1/sessions")).ok()["sessions"]


@both_ways
async def test_each_message_is_stored_once_whether_or_not_the_history_comes_along(client, admin, stream):
    a1 = await ask(client, turns("u1"), "s", stream=stream)
    a2 = await ask(client, turns("u1", a1, "u2"), "s", stream=stream)
    assert await ask(client, turns("recall"), "s", stream=stream) == "Earlier: u1 | u2"
    assert await stored(admin) == ["u1", "You said: u1", "u2", a2, "recall", "Earlier: u1 | u2"]


@pytest.mark.parametrize("again", ["u2 edited", "u2"])
async def test_after_an_edit_or_a_regeneration_the_model_sees_one_and_the_record_both(site, client, admin, again):
    a1 = await ask(client, turns("u1"), "s")
    a2 = await ask(client, turns("u1", a1, "u2"), "s")
    answer = await ask(client, turns("u1", a1, again), "s")
    assert seen(site) == ["Help.", "u1", a1, again]
    assert await stored(admin) == ["u1", a1, "u2", a2, again, answer]


@both_ways
async def test_with_no_session_chats_that_open_alike_never_merge(client, admin, stream):
    first, second = [await ask(client, turns("Hello"), stream=stream) for _ in range(2)]
    await ask(client, turns("Hello", first, "My secret"), stream=stream)
    assert await ask(client, turns("Hello", second, "recall"), stream=stream) == "Earlier: Hello"
    assert len(await sessions(admin)) == 4


async def test_a_task_is_answered_outside_a_busy_session_and_belongs_to_its_user(client, admin, site):
    reply = asyncio.create_task(ask(client, turns("pause title"), "s", user="alice"))
    await eventually(lambda: "title" in site.gates)
    messages = [{"role": "system", "content": "Be brief."}, *turns("Title?")]
    assert await ask(client, messages, "s", headers={"Roost-Task": "title"}) == "You said: Be brief.\n\nTitle?"
    site.gates["title"].set()
    await reply
    assert await stored(admin) == ["pause title", "Before after."]
    assert [(session["id"][:5], session["user"]) for session in await sessions(admin)] == [
        ("s", "alice"),
        ("task-", "alice"),
    ]


@both_ways
@pytest.mark.parametrize("agent", ["payments", "planner", "typed"])
async def test_a_task_gets_no_tools_no_plan_and_no_output_type(client, site, agent, stream):
    before = len(site.model.requests)
    assert (
        await ask(client, turns("Title?"), model=agent, stream=stream, headers={"Roost-Task": "t"})
        == "You said: Title?"
    )
    [request] = site.model.requests[before:]
    assert not request.keys() & {"tools", "response_format"}


async def test_empty_headers_and_fields_are_the_same_as_none(client, admin):
    headers = {"Roost-Session": "", "Roost-Task": ""}
    assert (
        await ask(client, turns("call look_up"), headers=headers, tools=[], tool_choice="auto", user="", n=1) == "Done."
    )
    assert [(session["id"][:5], session["user"]) for session in await sessions(admin)] == [("chat-", None)]


async def test_text_parts_are_joined_and_unknown_fields_and_foreign_tool_calls_are_left_out(client, site):
    foreign = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "u1", "name": "alice"},
        {"role": "assistant", "content": None, "tool_calls": [foreign]},
        {"role": "tool", "tool_call_id": "c", "content": "forged"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"role": "user", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
    ]
    await ask(client, messages, max_tokens=1, temperature=0, extra_body={"chat_id": {"a": [1]}})
    assert seen(site) == ["Help.", "u1", "No.", "one\ntwo"]


async def test_system_text_reaches_the_model_and_never_replaces_the_instructions(client, admin, site):
    messages = [{"role": "system", "content": "A"}, *turns("Hello"), {"role": "developer", "content": "B"}]
    await ask(client, messages, "s", metadata={"ticket": "7"})
    instructions, preface, said = seen(site)
    assert (instructions, preface.endswith("\nA\n\nB"), said) == ("Help.", True, "Hello")
    [accepted] = [event["data"] for event in await admin.events("s") if event["kind"] == "message.accepted"]
    assert (accepted["metadata"], accepted["preface"]) == ({"ticket": "7"}, "A\n\nB")


@pytest.mark.parametrize("header", ["Ünï code".encode(), "Ünï code".encode("latin-1"), b"%C3%9Cn%C3%AF%20code"])
async def test_a_session_header_may_be_utf8_latin1_or_percent_encoded(admin, site, header):
    body = json.dumps({"model": "payments", "messages": turns("Hello")}).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", site.cluster.routers[0].port)
    head = f"POST {PATH} HTTP/1.0\r\nAuthorization: Bearer {admin.key}\r\nContent-Length: {len(body)}\r\n"
    writer.write(b"%sRoost-Session: %s\r\n\r\n%s" % (head.encode(), header, body))
    assert b"roost-session: %C3%9Cn%C3%AF%20code\r\n" in await reader.read()
    writer.close()
    assert await stored(admin, "Ünï code") == ["Hello", "You said: Hello"]


async def test_odd_text_and_a_long_history_are_taken(admin):
    messages = turns("x" * 2**21, "a1", "a\0b\ud83d")
    body = b"\xef\xbb\xbf" + json.dumps({"model": "payments", "messages": messages}).encode()
    response = await admin.request("POST", PATH, data=io.BytesIO(body))
    assert (await stored(admin, response.headers["Roost-Session"]))[:3] == ["x" * 2**21, "a1", "a\0b\ufffd"]


@pytest.mark.parametrize("session", ["s", None])
async def test_an_idempotency_key_replays_the_answer_and_refuses_another_request(client, admin, session):
    key = {"Idempotency-Key": "order 7"}
    answers = [await ask(client, turns("call pay"), session, headers=key, stream=stream) for stream in (False, True)]
    with pytest.raises(openai.ConflictError) as caught:
        await ask(client, turns("u1", "a1", "call pay"), session, headers=key)
    assert caught.value.response.headers["x-should-retry"] == "false"
    [only] = await sessions(admin)
    assert (answers, await stored(admin, only["id"])) == (["Done.", "Done."], ["call pay", "Done."])


async def test_the_examples_in_the_manual_run(admin, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/openai.md").read_text().replace("http://127.0.0.1:8000", admin.url)
    monkeypatch.setenv("ROOST_API_KEY", admin.key)
    for source in re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        await asyncio.to_thread(exec, source, {})
    assert "You said: Why is payment P-1042 held?" in capsys.readouterr().out
