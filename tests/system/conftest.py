"""Tests of the whole product: real processes, driven through their commands and the HTTP API."""

import asyncpg
import pytest
import pytest_asyncio

from tests.system.site import names


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def new_database(postgres, migrated_template):
    """Makes a migrated database that outlives one test, and gives its URL."""

    async def create():
        (name,) = names(1)
        connection = await asyncpg.connect(postgres.url)
        await connection.execute(f"CREATE DATABASE system_{name} TEMPLATE {migrated_template}")
        await connection.close()
        return postgres.url_of(f"system_{name}")

    postgres.start()
    return create


@pytest.fixture
def measured(record_property):
    """Notes a figure for the end of the report. No test asserts a time."""
    return lambda what, figure: record_property("measured", f"{what}: {figure:.3g}")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for name, line in report.user_properties:
            if name == "measured":
                terminalreporter.write_line(line)
