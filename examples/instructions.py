"""Instructions as a function of `ctx`. It is called for each run, and the text that it gives is recorded.

Run it with `python examples/instructions.py`, on a scripted model.
"""

import asyncio
from collections.abc import AsyncIterator

from roost import Agent, App, Context, Runtime
from roost.testing import ScriptedModel


async def open_directory() -> AsyncIterator[dict[str | None, str]]:
    yield {"alice": "French"}


def instructions(ctx: Context[dict[str | None, str]]) -> str:
    return f"Answer in {ctx.deps.get(ctx.user, 'English')}."


app = App(Agent("greeter", "openai:gpt-5-mini", instructions), lifespan=open_directory)


async def main() -> None:
    model = ScriptedModel("Bonjour.", "Hello.")
    async with Runtime(app, model=model) as runtime:
        for user in ("alice", "bob"):
            run = await runtime.run("Hi", user=user)
            print(f"{user}: {model.requests[-1]['messages'][0]['content']} {run.output}")


if __name__ == "__main__":
    asyncio.run(main())
