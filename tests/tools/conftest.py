import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from roost.tools.mcp import MCPServer


class Bank:
    """The server of bank_server.py, over one transport."""

    def __init__(self, transport, ledger):
        self.transport = transport
        self.ledger = ledger
        self.command = [sys.executable, str(Path(__file__).with_name("bank_server.py")), str(ledger)]
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def server(self, **settings):
        if self.transport == "stdio":
            return MCPServer(command=self.command, **settings)
        return MCPServer(f"http://127.0.0.1:{self.port}/mcp", **settings)

    def payments(self):
        return [json.loads(line) for line in self.ledger.read_text().splitlines()] if self.ledger.exists() else []

    async def start(self):
        """Roost starts a stdio server itself."""
        self.stop()
        if self.transport == "stdio":
            return
        self.process = subprocess.Popen([*self.command, str(self.port)])
        while True:
            assert self.process.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            await asyncio.sleep(0.05)

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()


@pytest.fixture(params=["stdio", "http"])
async def bank(request, tmp_path):
    bank = Bank(request.param, tmp_path / "ledger")
    try:
        await bank.start()
        yield bank
    finally:
        bank.stop()
