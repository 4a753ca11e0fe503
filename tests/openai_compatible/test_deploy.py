import asyncio
import signal
from contextlib import AsyncExitStack

from openai import AsyncOpenAI

from tests.openai_compatible.asking import ask, turns
from tests.openai_compatible.conftest import APP, Conversations
from tests.router.conftest import Site
from tests.support.waiting import eventually

CHATS = 4


async def test_conversations_go_on_while_the_router_and_the_worker_are_replaced(database_url, tmp_path):
    async with AsyncExitStack() as stack:
        site = await Site.open(stack, database_url, tmp_path, Conversations())
        old_router, old_worker = await asyncio.gather(site.cluster.router(), site.worker(APP))
        client = AsyncOpenAI(base_url=f"{site.url}/v1", api_key=await site.cluster.key("acme", "chat"), max_retries=0)
        await stack.enter_async_context(client)

        async def converse(chat):
            lines = []
            for text in ("call pay", f"pause {chat}", "Hello", "recall"):
                lines += [text, await ask(client, turns(*lines, text), f"chat-{chat}", stream=chat % 2 == 1)]
            return lines

        chats = asyncio.gather(*map(converse, range(CHATS)))
        await eventually(lambda: len(site.gates) == CHATS)
        router, worker = await asyncio.gather(site.cluster.router(), site.worker(APP))
        client.base_url = f"{router.url}/v1"  # As a load balancer would.
        for old in (old_router, old_worker):
            old.signal(signal.SIGTERM)

        async def both_drain():
            states = await site.cluster.members(router)
            return states[old_worker.name] == "draining" and not await old_router.answers("/readyz")

        await eventually(both_drain, every=0.05)
        for gate in site.gates.values():
            gate.set()
        admin = await site.cluster.client(router)
        for chat, lines in enumerate(await chats):
            recalled = f"Earlier: call pay | pause {chat} | Hello"
            assert lines[1::2] == ["Done.", "Before after.", "You said: Hello", recalled]
            assert [message["content"] for message in await admin.messages(f"chat-{chat}")] == lines
            events = await admin.events(f"chat-{chat}")
            served_by = [event["data"]["worker"] for event in events if event["kind"] == "run.started"]
            assert served_by == [old_worker.name] * 2 + [worker.name] * 2
