"""LangGraph's prebuilt agent with the Postgres checkpointer, at its default durability."""

from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from loadtests.bench import work


@asynccontextmanager
async def opened(database_url, state_schema=None):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(database_url, max_size=10, kwargs=options) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        agent = create_agent(
            ChatOpenAI(model=work.MODEL),
            [tool(work.lookup)],
            system_prompt=work.INSTRUCTIONS,
            state_schema=state_schema,
            checkpointer=saver,
        )

        async def turn(session, content, say):
            given = {"messages": [{"role": "user", "content": content}]}
            config = {"configurable": {"thread_id": session}}
            if not say:
                return (await agent.ainvoke(given, config))["messages"][-1].content
            answer = ""
            async for piece, _ in agent.astream(given, config, stream_mode="messages"):
                if isinstance(piece, AIMessageChunk):
                    answer += piece.content
                    await say(piece.content)
            return answer

        yield turn
