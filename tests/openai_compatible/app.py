"""The app that OpenAI's clients talk to in these tests."""

from pydantic import BaseModel

from roost import Agent, App, Budget, Context, tool

MODEL = "openai:gpt-5-mini"


@tool(effect="read")
async def look_up(payment: str) -> str:
    """Look up a payment."""
    return "held"


@tool(effect="idempotent")
async def pay(payment: str) -> str:
    """Pay."""
    return "paid"


@tool(effect="idempotent", approval=True)
async def release(payment: str) -> str:
    """Release a payment."""
    return "released"


class Verdict(BaseModel):
    held: bool
    reason: str


def with_the_callers_wishes(ctx: Context) -> str:
    return f"Help. The caller adds: {ctx.metadata.get('system', 'nothing')}"


app = App(
    Agent(name="payments", model=MODEL, instructions="Help.", tools=[look_up, pay, release]),
    Agent(name="frugal", model=MODEL, instructions="Help.", tools=[pay], budget=Budget(steps=1)),
    Agent(name="obliging", model=MODEL, instructions=with_the_callers_wishes),
    Agent(name="planner", model=MODEL, instructions="Help.", tools=[look_up], loop="rewoo"),
    Agent(name="typed", model=MODEL, instructions="Help.", tools=[look_up], output_type=Verdict),
)
