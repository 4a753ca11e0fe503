import pytest

from roost import Agent, tool
from roost.testing import ScriptedModel
from tests.kernel.desk import Desk


@pytest.fixture
def make():
    """Declares an agent with a tool of each effect, whose settings are given by the tool's name."""

    def make(name="bank", *, look=None, note=None, pay=None, more=(), **settings):
        def declare(tool_name, defaults, given):
            def function(what: str = "") -> None:
                """Never runs: the tests say what it returns."""

            function.__name__ = tool_name
            return tool(**defaults | (given or {}))(function)

        tools = [
            declare("look", {"effect": "read"}, look),
            declare("note", {"effect": "idempotent"}, note),
            declare("pay", {"effect": "at_most_once"}, pay),
        ]
        return Agent(name, **{"model": ScriptedModel(), "tools": [*tools, *more]} | settings)

    return make


@pytest.fixture
async def desk(make):
    """Opens a desk on such an agent, and checks its chain when the test is over."""
    desks = []

    async def open_desk(**settings):
        desks.append(await Desk.of(make(**settings)))
        return desks[-1]

    yield open_desk
    for opened in desks:
        opened.check()
