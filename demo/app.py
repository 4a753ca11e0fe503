"""The bank of `make demo`. Its model is scripted. Its ledger is a file that Roost knows nothing of."""

import asyncio
import json
import os
from pathlib import Path
from typing import Any

from roost import Agent, App, Ask, Budget, Context, ToolError, tool
from roost.testing import ScriptedModel, call

LEDGER = Path(os.environ.get("DEMO_LEDGER", "ledger.jsonl"))


def record(ctx: Context, tool_name: str) -> None:
    entry = {"tool": tool_name, "session": ctx.session, "run": ctx.run, "key": ctx.idempotency_key, "pid": os.getpid()}
    with LEDGER.open("a") as ledger:
        ledger.write(json.dumps(entry) + "\n")


def entries(ledger: Path, tool_name: str) -> list[dict[str, Any]]:
    whole_lines = ledger.read_text().split("\n")[:-1] if ledger.exists() else []
    return [entry for entry in map(json.loads, whole_lines) if entry["tool"] == tool_name]


@tool(effect="read")
async def get_payment(ctx: Context, payment_id: str) -> dict[str, str]:
    """Look up a payment."""
    record(ctx, "get_payment")
    return {"id": payment_id, "status": "held"}


@tool(effect="read")
async def screen_payee(ctx: Context, payment_id: str) -> str:
    """Check the payee against the sanctions list."""
    record(ctx, "screen_payee")
    raise ToolError("The sanctions service is busy. Try again.")


def ask_the_bank(ctx: Context, payment_id: str) -> str:
    if ctx.idempotency_key not in [entry["key"] for entry in entries(LEDGER, "release_payment")]:
        raise ToolError("The bank has no such release.")
    return f"The bank confirms that {payment_id} was released."


@tool(
    effect="at_most_once",
    timeout_seconds=5,
    approval=lambda ctx, payment_id: Ask(second_person=True),
    reconcile=ask_the_bank,
)
async def release_payment(ctx: Context, payment_id: str) -> str:
    """Release a held payment."""
    record(ctx, "release_payment")
    await asyncio.sleep(4)  # The money has moved, and the bank is slow to say so.
    return f"{payment_id} is released."


def reply(request: dict[str, Any]) -> Any:
    said = [message["content"] for message in request["messages"] if message["role"] == "user"]
    last = request["messages"][-1]
    if said[-1].startswith("Screen"):
        return call("screen_payee", payment_id="P-1042")  # It never gives up.
    if said[-1].startswith("Release"):
        return last["content"] if last["role"] == "tool" else call("release_payment", payment_id="P-1042")
    return f"Answer {len(said)}: it is held." if last["role"] == "tool" else call("get_payment", payment_id="P-1042")


model = ScriptedModel(reply, delay_seconds=0.05)
app = App(Agent("payments", model, tools=[get_payment, screen_payee, release_payment], budget=Budget(steps=6)))
