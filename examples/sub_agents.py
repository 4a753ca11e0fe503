"""A sub-agent is a tool of its parent. Its approval reaches the parent's caller, and its usage counts there.

Run it with `python examples/sub_agents.py`, on a scripted model.
"""

import asyncio

from roost import Agent, App, Runtime, tool
from roost.testing import ScriptedModel, call


@tool(effect="at_most_once", approval=True)
async def refund(order_id: str) -> str:
    """Refund an order."""
    print(f"Refunding {order_id}")
    return "refunded"


billing = Agent("billing", "openai:gpt-5-mini", "Handle refunds.", [refund], description="Refunds orders.")
app = App(Agent("support", "openai:gpt-5-mini", "Help customers. Leave money to billing.", [billing]))


async def main() -> None:
    model = ScriptedModel(
        call("billing", task="Refund order O-5."),
        call("refund", order_id="O-5"),
        "O-5 is refunded.",
        "Your money is on its way.",
    )
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("Order O-5 arrived broken.", user="alice")
        print(f"The run is {run.status} on {run.decisions[0].tool}; bob approves")
        run = await runtime.decide(run.decisions[0], "approve", user="bob")
        print(f"{run.output} ({run.usage.steps} model calls)")


if __name__ == "__main__":
    asyncio.run(main())
