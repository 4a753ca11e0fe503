import json

import pytest

from roost import Agent, App, Runtime, ToolError, tool
from roost.testing import ScriptedModel


class Shop:
    """Tools that note each call, and a way to run one task through a loop."""

    def __init__(self):
        self.calls = []
        self.data = {"a": "b", "b": "c", "c": "d", "d": "e", "e": "the end"}
        self.during = None

        @tool(effect="read")
        async def lookup(key: str) -> object:
            """Look a key up."""
            self.calls.append(("lookup", key))
            if self.during:
                await self.during()
            if key not in self.data:
                raise ToolError(f"There is no {key}.")
            return self.data[key]

        @tool(effect="at_most_once")
        async def pay(to: str, amount: int = 1) -> dict:
            """Pay someone."""
            self.calls.append(("pay", to))
            return {"receipt": f"r-{to}"}

        @tool(effect="at_most_once", approval=True)
        async def wire(to: str) -> str:
            """Wire money."""
            self.calls.append(("wire", to))
            return "wired"

        self.tools = [lookup, pay, wire]

    def open(self, loop, *replies, **settings):
        self.model = ScriptedModel(*[json.dumps(r) if isinstance(r, dict) else r for r in replies])
        self.runtime = Runtime(App(Agent("shop", self.model, "Help.", self.tools, loop=loop, **settings)))
        return self.runtime

    async def run(self, loop, *replies, **settings):
        async with self.open(loop, *replies, **settings) as runtime:
            run = await runtime.run("Do it.", session="s")
            await self.read_chain()
        return run

    async def read_chain(self):
        self.events = await self.runtime.events("s")
        self.notes = [e.data["note"] for e in self.events if e.kind in ("loop.prompted", "tools.requested")]

    def told(self, request):
        return self.model.requests[request]["messages"][-1]["content"]

    @staticmethod
    def plan(*steps):
        """Each step is a tool, its arguments and optionally more fields. Ids count from s1."""
        return {
            "steps": [
                {"id": f"s{n}", "tool": name, "args": args, **(more[0] if more else {})}
                for n, (name, args, *more) in enumerate(steps, 1)
            ]
        }


@pytest.fixture
def shop():
    return Shop()
