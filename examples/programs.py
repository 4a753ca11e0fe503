"""The model writes a program that releases the small held payments. One of them waits for an approval.

Run it with `python examples/programs.py`, on a scripted model. It needs the `programs` extra.
"""

import asyncio

from roost import Agent, App, Context, Program, Runtime, tool
from roost.testing import ScriptedModel, call

HELD = {"P-1": 40, "P-2": 900, "P-3": 25_000, "P-4": 15}


@tool(effect="read")
async def held_payments() -> dict[str, int]:
    """The amount of each held payment, by its id."""
    return HELD


async def over_100(ctx: Context, payment_id: str) -> bool:
    return HELD[payment_id] > 100


@tool(effect="at_most_once", approval=over_100)
async def release(payment_id: str) -> int:
    """Release a held payment, and return its amount."""
    print(f"Releasing {payment_id}")
    return HELD.pop(payment_id)


clerk = Agent(
    name="clerk",
    model="openai:gpt-5-mini",
    instructions="Work through held payments by writing programs.",
    tools=[Program([held_payments, release])],
)
app = App(clerk)

CODE = "sum([release(payment) for payment, amount in held_payments().items() if amount < 1000])"


async def main() -> None:
    model = ScriptedModel(
        call("run_program", code=CODE),
        lambda request: f"Released {request['messages'][-1]['content']} in all.",
    )
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("Release every held payment under 1,000.", user="alice")
        print(f"The run is {run.status}; bob approves")
        run = await runtime.decide(run.decisions[0], "approve", user="bob")
        print(run.output)


if __name__ == "__main__":
    asyncio.run(main())
