import asyncio
import signal
from contextlib import AsyncExitStack

from openai import AsyncOpenAI

from tests.openai_compatible.asking import ask, turns
from tests.openai_compatible.conftest import APP, Conversations
from tests.router.conftest import Site
from tests.support.waiting import eventually

CHATS = 4


async def test_conversations_go_on_across_a_rolling_deploy_with_no_retry(database_url, tmp_path):
    async with AsyncExitStack() as stack:
        site = await Site.open(stack, database_url, tmp_path, Conversations())
        _, old = await asyncio.gather(site.cluster.router(), site.worker(APP))
        admin = await site.client("acme", "admin")
        client = await stack.enter_async_context(
            AsyncOpenAI(base_url=f"{admin.url}/v1", api_key=admin.key, max_retries=0)
        )
        deployed = asyncio.Event()

        async def converse(chat):
            lines, session, stream = [], f"chat-{chat}", chat % 2 == 1

            async def say(text):
                lines.append(text)
                lines.append(await ask(client, turns(*lines), session, stream=stream))

            await say("call pay")
            await say(f"pause {chat}")
            while not deployed.is_set():
                await say(f"turn {len(lines)}")
            await say("recall")
            assert lines[1:4:2] == ["Done.", "Before after."]
            assert lines[-1] == "Earlier: " + " | ".join(lines[:-2:2])
            assert [message["content"] for message in await admin.messages(session)] == lines
            return {event["data"]["worker"] for event in await admin.events(session) if event["kind"] == "run.started"}

        async def draining():
            return (await site.cluster.members())[old.name] == "draining"

        chats = asyncio.gather(*map(converse, range(CHATS)))
        await eventually(lambda: len(site.gates) == CHATS)
        new = await site.worker(APP)
        old.signal(signal.SIGTERM)
        await eventually(draining)
        for gate in site.gates.values():
            gate.set()
        assert await old.exited() == 0
        deployed.set()
        assert await chats == [{old.name, new.name}] * CHATS
