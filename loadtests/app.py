"""The agent under load. It pays into a ledger that takes every entry, so only Roost keeps one from repeating."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from roost import Agent, App, Context, Model, ToolError, tool

OUTSIDE_URL = os.environ["LOADTEST_OUTSIDE_URL"]
EDITION = os.environ.get("LOADTEST_EDITION", "1")


async def was_paid(ctx: Context[aiohttp.ClientSession], reference: str) -> str:
    async with ctx.deps.get(f"/ledger/{ctx.session}") as response:
        if reference not in await response.json():
            raise ToolError("The payment was not made.")
    return "paid"


@tool(effect="at_most_once", timeout_seconds=10, reconcile=was_paid)
async def pay(ctx: Context[aiohttp.ClientSession], reference: str) -> str:
    """Make a payment."""
    async with ctx.deps.post(f"/ledger/{ctx.session}", json={"reference": reference}):
        return "paid"


@asynccontextmanager
async def open_ledger() -> AsyncIterator[aiohttp.ClientSession]:
    async with aiohttp.ClientSession(OUTSIDE_URL, raise_for_status=True) as http:
        yield http


model = Model("openai:scripted", base_url=f"{OUTSIDE_URL}/v1", api_key="none", headers={"caller": socket.gethostname()})
app = App(Agent(name="loadtest", model=model, instructions=f"Edition {EDITION}.", tools=[pay]), lifespan=open_ledger)
