import pytest
from aiohttp import web

from roost.models.http import open_http
from tests.models.provider import Provider


@pytest.fixture
async def provider():
    async with open_http() as http:
        provider = Provider(http)
        runner = web.ServerRunner(web.Server(provider.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        yield provider
        await runner.cleanup()
