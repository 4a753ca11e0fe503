"""An agent that leaves things behind: memories in each tier, and the results of business keys."""

from roost import Agent, App, Context, tool


@tool(effect="at_most_once", business_key=lambda payment: payment)
async def pay(ctx: Context, payment: str) -> dict:
    """Pay, once."""
    return {"result": f"paid for {ctx.user}"}


@tool(effect="idempotent", approval=True)
async def release(payment: str) -> str:
    """Release a payment."""
    return "released"


app = App(Agent(name="bank", model="openai:gpt-5-mini", instructions="Help.", tools=[pay, release], memory="shared"))
