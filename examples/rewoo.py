"""ReWOO: one model call plans three lookups, plain code makes them, and a second call answers.

Run it with `python examples/rewoo.py`, on a scripted model.
"""

import asyncio

from roost import Agent, App, Runtime, tool
from roost.testing import ScriptedModel


@tool(effect="read")
async def get_payment(payment_id: str) -> dict[str, str]:
    """A payment's payer and payee."""
    return {"payer": "C-7", "payee": "C-9"}


@tool(effect="read")
async def get_country(customer_id: str) -> str:
    """The country that a customer lives in."""
    print(f"Looking up {customer_id}")
    return {"C-7": "Norway", "C-9": "Chile"}[customer_id]


app = App(Agent("analyst", "openai:gpt-5-mini", "Explain payments.", [get_payment, get_country], loop="rewoo"))

PLAN = """{"steps": [
  {"id": "s1", "tool": "get_payment", "args": {"payment_id": "P-1"}},
  {"id": "s2", "tool": "get_country", "args": {"customer_id": "${s1.payer}"}},
  {"id": "s3", "tool": "get_country", "args": {"customer_id": "${s1.payee}"}}
]}"""


async def main() -> None:
    async with Runtime(app, model=ScriptedModel(PLAN, "From Norway to Chile.")) as runtime:
        run = await runtime.run("Between which countries does P-1 go?")
        print(f"{run.output} ({run.usage.steps} model calls)")


if __name__ == "__main__":
    asyncio.run(main())
