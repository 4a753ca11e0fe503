"""The app that the stored databases were written with. It must go on working, unedited, in every release."""

from roost import Agent, App, Ask, Context, Program, tool
from roost.testing import ScriptedModel

calls = []


@tool(effect="read")
async def look(what: str) -> str:
    """Look something up."""
    return f"{what} is held"


@tool(effect="idempotent")
async def note(ctx: Context, what: str) -> str:
    """Make a note."""
    calls.append(("note", what, ctx.idempotency_key))
    return "noted"


@tool(effect="at_most_once", approval=lambda ctx, what: Ask(second_person=True), business_key=lambda what: what)
async def pay(ctx: Context, what: str) -> str:
    """Pay something."""
    calls.append(("pay", what, ctx.approved_by))
    return "paid"


def agent(model):
    clerk = Agent("clerk", model, "Do as you are told.", [look])
    tools = [look, note, pay, clerk, Program([look])]
    return Agent("bank", model, lambda ctx: f"Help {ctx.user}.", tools, memory=True)


app = App(agent(ScriptedModel(lambda request: f"I have read {len(request['messages'])} messages.")))
