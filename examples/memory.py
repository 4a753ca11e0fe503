"""Memory: what a user says in one session is recalled in their next, and never in another user's.

Run it with `python examples/memory.py`, on a scripted model.
"""

import asyncio
import json
from typing import Any

from roost import Agent, App, Runtime
from roost.testing import ScriptedModel, call

app = App(
    Agent("concierge", "openai:gpt-5-mini", "Remember what guests like. Recall it before you advise.", memory=True)
)


def from_memory(request: dict[str, Any]) -> str:
    memories = json.loads(request["messages"][-1]["content"])["memories"]
    return " ".join(memory["text"] for memory in memories) or "I do not know yet."


async def main() -> None:
    model = ScriptedModel(
        call("remember", text="Likes window seats.", scope="user"),
        "Noted.",
        *[call("recall", query="which seat"), from_memory] * 2,
    )
    async with Runtime(app, model=model) as runtime:
        await runtime.run("I like window seats.", user="alice")
        for user in ("alice", "bob"):
            run = await runtime.run("Which seat do I like?", user=user)
            print(f"{user}: {run.output}")


if __name__ == "__main__":
    asyncio.run(main())
