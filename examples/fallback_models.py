"""A list of models is a fallback order: when one cannot answer, the next is asked.

Run it with `python examples/fallback_models.py`, on a scripted model.
"""

import asyncio

from roost import Agent, App, Runtime
from roost.testing import Failure, ScriptedModel

app = App(Agent("support", ["openai:gpt-5-mini", "anthropic:claude-haiku-4-5"], "Help customers."))


async def main() -> None:
    first = ScriptedModel(Failure("model_rejected", "This model has been retired."), name="first")
    second = ScriptedModel("We open at nine.", name="second")
    async with Runtime(app, model=[first, second]) as runtime:
        run = await runtime.run("When do you open?", session="hours")
        print([event.data["model"] for event in await runtime.events("hours") if event.kind == "model.requested"])
        print(run.output)


if __name__ == "__main__":
    asyncio.run(main())
