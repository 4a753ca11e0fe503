"""Compaction: a long conversation is summarised to fit `context_tokens`, and the record keeps every message.

Run it with `python examples/compaction.py`, on a scripted model.
"""

import asyncio
from typing import Any

from roost import Agent, App, Runtime
from roost.testing import ScriptedModel

app = App(Agent("listener", "openai:gpt-5-mini", "Take notes.", context_tokens=500))


def script(request: dict[str, Any]) -> str:
    asked = request["messages"][-1]["content"]
    return "The user is dictating notes." if asked.startswith("<transcript>") else "Noted."


async def main() -> None:
    model = ScriptedModel(script)
    async with Runtime(app, model=model) as runtime:
        for number in range(30):
            await runtime.run(f"Note {number}: the delivery was counted, signed for and put away.", session="notes")
        kinds = [event.kind for event in await runtime.events("notes")]
    print(f"The record holds {kinds.count('message.accepted')} messages.")
    print(f"The model now starts from: {model.requests[-1]['messages'][1]['content']}")


if __name__ == "__main__":
    asyncio.run(main())
