import asyncio
from uuid import uuid4

import pytest_asyncio

from tests.router.conftest import Script, shared_site
from tests.support.model_server import call


class Leaving(Script):
    """`pay PAYMENT` pays, `remember SCOPE TEXT` remembers, and a tool's result is repeated."""

    def __call__(self, request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        match last["content"].split(" ", 2):
            case ["pay", payment]:
                return call("pay", payment=payment)
            case ["remember", scope, text]:
                return call("remember", scope=scope, text=text)
        return super().__call__(request)


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def site(postgres, migrated_template, tmp_path_factory):
    async with shared_site(postgres, migrated_template, tmp_path_factory.mktemp("retention"), Leaving()) as site:
        await asyncio.gather(site.cluster.router(), site.worker("tests/retention/app.py"))
        yield site


@pytest_asyncio.fixture(loop_scope="package")
async def admin(site):
    return await site.client(f"tenant-{uuid4().hex}", "admin")
