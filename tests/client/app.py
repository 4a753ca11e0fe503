"""The app that the tests of the client, the commands and the audit serve."""

from roost import Agent, App, Ask, Model, tool


@tool(effect="read")
async def look_up(payment: str) -> str:
    """Look up a payment."""
    return f"{payment} is held"


def second_person(ctx, payment):
    return Ask(details={payment: payment}, second_person=True)


@tool(effect="idempotent", approval=second_person)
async def release(payment: str) -> str:
    """Release a payment."""
    return "released"


@tool(effect="at_most_once", timeout_seconds=5)
async def wire(payment: str) -> str:
    """Wire money, and lose the bank's answer."""
    raise ConnectionResetError


model = Model("openai:gpt-5-mini")
app = App(Agent("bank", model, "Help.", [look_up, release, wire]))
forgetful = App(Agent("bank", model, "Help.", [look_up, release, wire], context_tokens=1500))
