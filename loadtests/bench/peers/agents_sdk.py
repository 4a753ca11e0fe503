"""The OpenAI Agents SDK with a SQLAlchemy session on one shared engine."""

from contextlib import asynccontextmanager

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from agents.extensions.memory import SQLAlchemySession
from sqlalchemy.ext.asyncio import create_async_engine

from loadtests.bench import work


@asynccontextmanager
async def opened(database_url):
    set_tracing_disabled(True)
    set_default_openai_api("chat_completions")
    engine = create_async_engine(
        database_url.replace("postgresql:", "postgresql+asyncpg:"), pool_size=10, max_overflow=0
    )
    await SQLAlchemySession("tables", engine=engine, create_tables=True).get_items()
    agent = Agent(name="bench", model=work.MODEL, instructions=work.INSTRUCTIONS, tools=[function_tool(work.lookup)])

    async def turn(session, content, say):
        memory = SQLAlchemySession(session, engine=engine)
        if not say:
            return (await Runner.run(agent, content, session=memory)).final_output
        result = Runner.run_streamed(agent, content, session=memory)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                await say(event.data.delta)
        return result.final_output

    yield turn
    await engine.dispose()
