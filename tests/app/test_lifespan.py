from contextlib import asynccontextmanager, contextmanager
from functools import partial

import pytest

from roost import Agent, App, Runtime
from roost.errors import AppError
from roost.testing import ScriptedModel


def app_with(lifespan):
    model = ScriptedModel(lambda request: request["messages"][0]["content"])
    return App(Agent("desk", model, lambda ctx: ctx.deps), lifespan=lifespan)


async def opens(log):
    yield "the deps"
    log.append("closed")


def opens_plainly(log):
    yield "the deps"
    log.append("closed")


@pytest.mark.parametrize("form", [opens, opens_plainly, asynccontextmanager(opens), contextmanager(opens_plainly)])
async def test_what_a_lifespan_yields_is_the_deps_until_the_app_closes(form):
    log = []
    async with Runtime(app_with(partial(form, log))) as runtime:
        assert ((await runtime.run("Hi")).output, log) == ("the deps", [])
    assert log == ["closed"]


async def test_a_lifespan_that_takes_an_argument_is_given_the_app():
    async def lifespan(app):
        yield app.agents[0].name

    async with Runtime(app_with(lifespan)) as runtime:
        assert (await runtime.run("Hi")).output == "desk"


@pytest.mark.parametrize(
    ("lifespan", "fix"),
    [
        (opens([]), "without calling it"),
        (asynccontextmanager(opens)([]), "without calling it"),
        (contextmanager(opens_plainly)([]), "without calling it"),
        (lambda app, settings: None, "no arguments, or the app"),
    ],
)
def test_a_lifespan_that_cannot_be_called_is_refused_where_it_is_written(lifespan, fix):
    with pytest.raises(AppError, match=fix):
        app_with(lifespan)


async def test_a_lifespan_that_returns_is_told_to_yield():
    async def returns():
        return "the deps"

    for lifespan in (returns, lambda: "the deps"):
        with pytest.raises(AppError, match="must `yield`"):
            await Runtime(app_with(lifespan)).__aenter__()


async def test_a_lifespans_own_error_reaches_the_caller_as_it_is():
    async def fails():
        raise ConnectionRefusedError("the bank")
        yield

    with pytest.raises(ConnectionRefusedError, match="the bank"):
        await Runtime(app_with(fails)).__aenter__()
