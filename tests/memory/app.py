"""The app that the memory routes' tests serve."""

from roost import Agent, App
from roost.testing import ScriptedModel, call


def script(request):
    """`SCOPE: TEXT` is remembered, anything else is recalled, and the answer is the tool's result."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    scope, colon, text = last["content"].partition(": ")
    return call("remember", text=text, scope=scope) if colon else call("recall", query=scope)


app = App(Agent("desk", ScriptedModel(script), memory=True))
