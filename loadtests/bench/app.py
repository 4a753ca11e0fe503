"""The turn on Roost. BENCH_CONTEXT_TOKENS says when to compact; without it, the model's own window does."""

import os

from loadtests.bench import work
from roost import Agent, App, tool

app = App(
    Agent(
        name="bench",
        model=f"openai:{work.MODEL}",
        instructions=work.INSTRUCTIONS,
        tools=[tool(effect="read")(work.lookup)],
        context_tokens=int(os.environ.get("BENCH_CONTEXT_TOKENS", 0)) or None,
    )
)
