"""The test's pods: starting them, waiting for them, and talking to the one outside Roost."""

import json
from typing import Any

from loadtests.rollout import manifests
from loadtests.rollout.kubectl import WAIT_SECONDS, Kubectl, Stop, wait_until
from loadtests.rollout.settings import Settings

ROUTERS, WORKERS = "deployment/roost-router", "deployment/roost-worker"

# Runs in the pod: unlike a forwarded port or the API server's proxy, `kubectl exec` works on every cluster.
_REQUEST = """
import sys, urllib.request as http
method, url, body = sys.argv[1:]
print(http.urlopen(http.Request(url, body.encode() or None, method=method), timeout=300).read().decode())
"""
_HOPELESS = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")
_MAX_RESTARTS = 4
"""A migration may need a few, while the trial's Postgres is pulled and started."""


class Fleet:
    def __init__(self, kubectl: Kubectl, settings: Settings) -> None:
        self.kubectl, self.settings = kubectl, settings

    def start(self) -> None:
        self.kubectl("apply", "--filename=-", stdin=manifests.roost(self.settings))
        self._await_pods()
        self.settle()
        wait_until("the Services answer", self._services_answer)
        create = ("roost", "keys", "create", "--tenant", self.kubectl.namespace, "--role", "chat")
        key = self.kubectl("exec", ROUTERS, "--", *create).strip()
        self.kubectl("apply", "--filename=-", stdin=manifests.k6(self.settings, key))
        self._await_pods()

    def settle(self) -> None:
        """`rollout status` returns while old pods still drain, which is when requests would fail."""
        for deployment in (ROUTERS, WORKERS):
            self.kubectl("rollout", "status", deployment, f"--timeout={WAIT_SECONDS}s")
        self._await_pods()

    def enter(self, phase: str, *, turns: int = 1, **details: object) -> None:
        """Return once every user has begun this many turns in the phase."""
        self._ask("PUT", "/phase", {"name": phase, "users": self.settings.users, "turns": turns, **details})

    def callers(self) -> dict[str, int]:
        """How many model calls each worker's pod has in flight."""
        return dict(self._ask("GET", "/callers"))

    def finish(self) -> bool:
        """End the load, print what k6 found, and tell whether its thresholds held."""
        self._ask("PUT", "/phase", {"name": "done"})
        wait_until("k6 has ended", lambda: self._k6_phase() != "Running")
        print(self.kubectl("logs", "k6"))
        return self._k6_phase() == "Succeeded"

    def _k6_phase(self) -> str:
        return str(self.kubectl.get("pod/k6")["status"]["phase"])

    def _await_pods(self) -> None:
        wait_until("every pod is ready", lambda: not self._unready_pods())

    def _unready_pods(self) -> list[dict[str, Any]]:
        return [pod for pod in self.kubectl.get("pods")["items"] if not _is_ready(pod)]

    def _services_answer(self) -> bool:
        try:
            return all(
                self._ask("GET", path, host=host)
                for host, path in [("roost-router", "/readyz"), ("outside:8080", "/phase")]
            )
        except Stop:
            return False

    def _ask(self, method: str, path: str, body: object = None, host: str = "127.0.0.1:8080") -> Any:
        request = (method, f"http://{host}{path}", json.dumps(body) if body else "")
        return json.loads(self.kubectl("exec", "--stdin", "outside", "--", "python", "-", *request, stdin=_REQUEST))


def _is_ready(pod: dict[str, Any]) -> bool:
    """Raises for a pod that never will be."""
    name, status = pod["metadata"]["name"], pod["status"]
    if "deletionTimestamp" in pod["metadata"]:
        return False
    if status.get("phase") == "Failed":
        raise Stop(f"The pod {name} has failed.")
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason") in _HOPELESS or (waiting and container["restartCount"] >= _MAX_RESTARTS):
            raise Stop(f"The pod {name} cannot start: {waiting.get('message') or waiting.get('reason')}")
    return any(
        (condition["type"], condition["status"]) == ("Ready", "True") for condition in status.get("conditions", [])
    )
