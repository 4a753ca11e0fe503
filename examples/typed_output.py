"""`output_type`: the run's output is checked JSON, and an answer that does not fit goes back to the model.

Run it with `python examples/typed_output.py`, on a scripted model.
"""

import asyncio

from pydantic import BaseModel, Field

from roost import Agent, App, Runtime
from roost.testing import ScriptedModel


class Triage(BaseModel):
    team: str
    urgency: int = Field(ge=1, le=3)


app = App(Agent("triage", "openai:gpt-5-mini", "Route each complaint.", output_type=Triage))


async def main() -> None:
    model = ScriptedModel('{"team": "cards", "urgency": 11}', '{"team": "cards", "urgency": 3}')
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("My card was stolen!")
        print(f"{Triage.model_validate(run.output)!r} ({run.usage.steps} model calls)")


if __name__ == "__main__":
    asyncio.run(main())
