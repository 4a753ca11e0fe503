import asyncio
from pathlib import Path

from roost import Agent, App
from roost.testing import ScriptedModel


async def reply(request):
    """A message that is a path is answered once that file exists."""
    text = request["messages"][-1]["content"]
    while text.startswith("/") and not Path(text).exists():
        await asyncio.sleep(0.02)
    return "Hello."


app = App(Agent("a", ScriptedModel(reply, price=(1000, 1000), max_output_tokens=100)))
