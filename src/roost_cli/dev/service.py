"""A router or a worker, as a child process that logs to our terminal."""

import http.client
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from roost.errors import SetupError
from roost_cli.local.child import Child
from roost_cli.local.ports import HOST

_START_SECONDS = 120


class Service(Child):
    def __init__(self, name: str, arguments: Sequence[str], port: int, env: Mapping[str, str]) -> None:
        self.name, self.port = name, port
        command, *rest = arguments
        super().__init__(
            [sys.executable, "-P", "-m", "roost_cli", command, "--host", HOST, "--port", str(port), *rest], env=env
        )

    def get(self, path: str) -> bytes | None:
        """The body at `path`, or None unless it answers 200."""
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=2)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read() if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """Wait for a step of its start. If it exits instead, it has printed why."""
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            if self.poll() is not None:
                raise SetupError("start_failed", f"{self.name} could not start; the cause is above.")
            if time.monotonic() > deadline:
                raise SetupError("start_failed", f"{self.name} was not ready after {_START_SECONDS} s.")
            time.sleep(0.05)
