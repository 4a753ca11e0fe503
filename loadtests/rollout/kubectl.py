"""kubectl, held to one context and one namespace."""

import json
import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

WAIT_SECONDS = 600

T = TypeVar("T")


class Stop(Exception):
    """The test cannot go on, for a reason that its user can mend."""


def run(*arguments: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            ["kubectl", *arguments], input=stdin, capture_output=True, text=True, timeout=WAIT_SECONDS + 30
        )
    except FileNotFoundError:
        raise Stop("kubectl is not installed, or is not on PATH.") from None
    except subprocess.TimeoutExpired:
        raise Stop(f"`kubectl {' '.join(arguments)}` did not end within {WAIT_SECONDS} s.") from None
    if done.returncode:
        raise Stop(f"`kubectl {' '.join(arguments)}` failed: {done.stderr.strip()}")
    return done.stdout


class Kubectl:
    """It names the context each time, so that switching contexts in another terminal cannot redirect the test."""

    def __init__(self, context: str, namespace: str) -> None:
        self.namespace = namespace
        self._place = (f"--context={context}", f"--namespace={namespace}")

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        return run(*self._place, *arguments, stdin=stdin)

    def get(self, *arguments: str) -> Any:
        return json.loads(self("get", *arguments, "--output=json"))

    def create(self, manifest: dict[str, Any]) -> None:
        self("create", "--filename=-", stdin=json.dumps(manifest))


def wait_until(what: str, condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + WAIT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Stop(f"Waited {WAIT_SECONDS} s in vain until {what}.")
        time.sleep(2)
    return value
