"""What a Kubernetes Service does: each new connection goes to the current pod, and old ones stay where they are."""

import asyncio
from contextlib import closing, suppress


class Balancer:
    def __init__(self, port):
        self.port = port

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _link(self, from_client, to_client):
        with closing(to_client):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
            await asyncio.gather(_pour(from_client, to_server), _pour(from_server, to_client))


async def _pour(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
