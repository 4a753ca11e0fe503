"""The load tests' own processes on this machine: k6, and the server that stands outside Roost."""

import json
import os
import shutil
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from roost_cli.local import conda
from roost_cli.local.child import Child
from roost_cli.local.ports import HOST, free_port

LOADTESTS = Path(__file__).resolve().parent
WAIT_SECONDS = 300

_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(url: str, method: str = "GET", body: object = None) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, method=method)
    with _LOOPBACK.open(request, timeout=WAIT_SECONDS) as response:
        return json.load(response)


def wait_until(what: str, condition: Callable[[], object], server: Child) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    raise SystemExit(f"Waited in vain until {what}.")


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[Child]:
    child = Child(command, **options)
    try:
        yield child
    finally:
        child.ask_to_stop()
        child.wait_or_kill(15)


@contextmanager
def outside(*flags: str) -> Iterator[str]:
    """The URL of the scripted model, the ledger and the phase."""
    port = free_port()
    url = f"http://{HOST}:{port}"
    with running([sys.executable, "-m", "outside", *flags, f"--port={port}"], cwd=LOADTESTS) as server:
        wait_until("the scripted model answers", lambda: ask(f"{url}/phase"), server)
        yield url


@contextmanager
def k6(scenario: str, variables: Mapping[str, str], **options: Any) -> Iterator[Child]:
    program = shutil.which("k6") or str(conda.fetch("k6", "1") / "bin" / "k6")
    flags = ["--no-usage-report", "--quiet", f"--address={HOST}:{free_port()}"]
    command = [program, "run", *flags, str(LOADTESTS / "k6" / f"{scenario}.js")]
    with running(command, env={**os.environ, **variables}, **options) as child:
        yield child
