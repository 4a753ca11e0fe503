"""Pydantic AI with a DBOS workflow for each turn. It leaves the history to the app, which keeps a row a turn."""

from contextlib import asynccontextmanager

import asyncpg
from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import ModelMessagesTypeAdapter, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models.openai import OpenAIChatModel

from loadtests.bench import work

TABLE = "CREATE TABLE turns (session text, number bigserial, messages bytea, PRIMARY KEY (session, number))"
HISTORY = "SELECT messages FROM turns WHERE session = $1 AND number <= $2 ORDER BY number"


@asynccontextmanager
async def opened(database_url):
    DBOS(config={"name": "bench", "system_database_url": database_url, "enable_otlp": False})
    agent = Agent(
        OpenAIChatModel(work.MODEL),  # Given a name alone, each step would make a new HTTP client.
        name="bench",
        instructions=work.INSTRUCTIONS,
        tools=[DBOS.step()(work.lookup)],
        capabilities=[DBOSDurability()],
    )
    listeners = {}

    @DBOS.step()
    async def latest(session):
        return await pool.fetchval("SELECT max(number) FROM turns WHERE session = $1", session)

    async def load(session, number):
        """Not a step, since DBOS would store the whole history again. These rows never change, so a replay agrees."""
        rows = await pool.fetch(HISTORY, session, number)
        return b"[%b]" % b",".join(messages[1:-1] for (messages,) in rows)

    @DBOS.step()
    async def save(session, messages):
        await pool.execute("INSERT INTO turns (session, messages) VALUES ($1, $2)", session, messages)

    @DBOS.workflow()
    async def converse(session, content):
        history = ModelMessagesTypeAdapter.validate_json(await load(session, await latest(session)))
        result = await agent.run(content, message_history=history, event_stream_handler=listeners.get(session))
        await save(session, result.new_messages_json())
        return result.output

    async def turn(session, content, say):
        async def listen(_, events):
            async for event in events:
                if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    await say(event.part.content)
                elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    await say(event.delta.content_delta)

        listeners[session] = listen if say else None
        return await converse(session, content)

    async with asyncpg.create_pool(database_url) as pool:
        await pool.execute(TABLE)
        DBOS.launch()
        yield turn
        DBOS.destroy()
