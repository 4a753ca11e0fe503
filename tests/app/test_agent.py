"""Mistakes in an app's declarations are refused with their fix."""

import pytest

from roost import Agent, App, Budget, Model, Program, Runtime, tool
from roost.app.opening import open_app
from roost.errors import AppError
from roost.testing import ScriptedModel


def agent(name="desk", model=None, **settings):
    return Agent(name, ScriptedModel() if model is None else model, **settings)


@tool(effect="read")
def recall(query: str) -> str:
    """Look something up."""


@tool(effect="at_most_once")
def pay(to: str) -> str:
    """Pay."""


class Plain:
    def next(self, record): ...


class Awaited:
    async def next(self, record): ...


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"name": "front desk"}, "needs a name"),
        ({"name": "desk\n"}, "needs a name"),
        ({"name": None}, "needs a name"),
        ({"model": []}, "model= takes"),
        ({"model": ScriptedModel}, "model= takes"),
        ({"model": "gpt-5-mini"}, "openai:"),
        ({"instructions": ["Be", "kind"]}, "instructions="),
        ({"instructions": lambda: "Be kind"}, "function of `ctx`"),
        ({"instructions": str}, "instructions="),
        ({"budget": {"steps": 5}}, "as a Budget"),
        ({"context_tokens": 0}, "above 0"),
        ({"context_tokens": True}, "above 0"),
        ({"memory": "user"}, '"shared"'),
        ({"memory": True, "tools": [recall]}, "memory= adds"),
        ({"loop": "ReWOO"}, "'rewoo'"),
        ({"loop": Plain}, "an object with"),
        ({"loop": Awaited()}, "plain `def`"),
        ({"tools": pay}, "as a list"),
        ({"tools": [print]}, "@tool"),
        ({"tools": [Program]}, "@tool"),
        ({"tools": [pay, pay]}, "two tools named 'pay'"),
        ({"tools": [pay, agent("pay")]}, "two tools named 'pay'"),
        ({"tools": [agent("a.b")]}, "no `.`"),
    ],
)
def test_a_mistake_in_an_agent_is_refused_where_it_is_written(settings, fix):
    with pytest.raises(AppError) as refused:
        agent(**settings)
    assert fix in str(refused.value)


def test_sub_agents_go_four_levels_deep_and_no_further():
    top = agent("a0")
    for level in range(1, 5):
        top = agent(f"a{level}", tools=[top])
    with pytest.raises(AppError, match="levels deep"):
        agent(tools=[top])


def test_an_app_needs_agents_with_names_of_their_own():
    desk = agent()
    for agents in ((), ([desk],), (desk, desk), (desk, agent()), (desk, agent("top", tools=[agent()]))):
        with pytest.raises(AppError, match=r"one or more agents|Two agents are named 'desk'"):
            App(*agents)
    assert len(App(desk, agent("top", tools=[desk])).agents) == 2


@pytest.mark.parametrize("output_type", [Plain, "Invoice", 5, {"type": "object"}, [str], Plain()])
async def test_an_output_type_with_no_schema_is_refused_at_start_up(output_type):
    with pytest.raises(AppError, match="no JSON schema"):
        await Runtime(App(agent(output_type=output_type))).__aenter__()


async def test_a_cost_budget_needs_the_price_of_every_model_under_it():
    unpriced = Model("openai:home-made", base_url="http://127.0.0.1:1/v1", api_key="none")
    top = agent("top", ScriptedModel(price=(1, 2)), budget=Budget(cost_usd=1), tools=[agent(model=unpriced)])
    with pytest.raises(AppError, match="'top' has a cost_usd budget"):
        await Runtime(App(top)).__aenter__()


async def test_a_sub_agent_or_a_program_shows_a_loop_the_strictest_effect_inside_it():
    tools = [agent("reads", tools=[recall]), agent("acts", tools=[agent(tools=[pay])]), Program([recall, pay])]
    async with open_app(App(agent("top", tools=tools))) as app:
        assert [tool.effect for tool in app.agents["top"].spec.config.tools] == ["read", *["at_most_once"] * 2]


async def test_the_revision_follows_what_the_agent_is():
    async def revision(source="", **settings):
        async with open_app(App(agent(**settings)), source=source) as app:
            return app.agents["desk"].spec.config.revision

    changes = [{}, {"source": "x"}, {"instructions": "Hi"}, {"loop": "rewoo"}, {"tools": [pay]}]
    assert len({await revision(**change) for change in changes * 2}) == len(changes)
