"""The demo's app: an agent that explains held payments, and releases them once a second person approves."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from roost import Agent, App, Ask, Budget, Context, tool
from roost.testing import ScriptedModel
from roost_cli.demo import FOLDER_VARIABLE
from roost_cli.demo.bank import Bank
from roost_cli.demo.script import reply


@tool(effect="read", retries=2)
def get_payment(ctx: Context[Bank], payment_id: str) -> dict[str, Any]:
    """Look up a payment."""
    return ctx.deps.payment(payment_id)


@tool(effect="read", retries=2)
def screen_payee(ctx: Context[Bank], payee: str) -> dict[str, Any]:
    """Check a payee's name against the sanctions list."""
    return ctx.deps.screen(payee)


def needs_a_second_person(ctx: Context[Bank], payment_id: str) -> Ask:
    return Ask(details=ctx.deps.releasable(payment_id), second_person=True, expires_seconds=3600)


@tool(effect="idempotent", approval=needs_a_second_person)
def release_payment(ctx: Context[Bank], payment_id: str) -> dict[str, Any]:
    """Release a held payment."""
    return ctx.deps.release(payment_id, approved_by=ctx.approved_by, idempotency_key=ctx.idempotency_key)


@asynccontextmanager
async def open_bank() -> AsyncIterator[Bank]:
    yield Bank(Path(os.environ.get(FOLDER_VARIABLE, ".roost"), "demo-bank.sqlite"))


payments = Agent(
    name="payments",
    model=ScriptedModel(reply, name="bank-demo"),
    instructions=(
        "You help a bank's staff with held payments. Look a payment up and screen its payee before you explain it. "
        "Release a payment only when you are asked to."
    ),
    tools=[get_payment, screen_payee, release_payment],
    budget=Budget(steps=20, tokens=200_000, seconds=300),
)
app = App(payments, lifespan=open_bank)
