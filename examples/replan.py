"""Plan-execute-replan: a plan's expectation does not hold, so the model plans again before anything is booked.

Run it with `python examples/replan.py`, on a scripted model.
"""

import asyncio

from roost import Agent, App, Runtime, tool
from roost.testing import ScriptedModel


@tool(effect="read")
async def get_room(room: str) -> dict[str, bool]:
    """Whether a room is free."""
    return {"free": room != "Atlas"}


@tool(effect="at_most_once")
async def book(room: str) -> str:
    """Book a room."""
    print(f"Booking {room}")
    return "booked"


app = App(Agent("reception", "openai:gpt-5-mini", "Book rooms.", [get_room, book], loop="replan"))

PLAN = """{"steps": [
  {"id": "s1", "tool": "get_room", "args": {"room": "ROOM"}, "expect": {"free": true}},
  {"id": "s2", "tool": "book", "args": {"room": "ROOM"}}
]}"""


async def main() -> None:
    model = ScriptedModel(PLAN.replace("ROOM", "Atlas"), PLAN.replace("ROOM", "Birch"), "You have Birch.")
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("Book Atlas, or else Birch.", session="monday")
        print([event.data["note"] for event in await runtime.events("monday") if event.kind == "loop.prompted"])
        print(run.output)


if __name__ == "__main__":
    asyncio.run(main())
