"""What is done to the fleet while the load runs, with a rest before and after each step."""

import time
from collections.abc import Callable

from loadtests.rollout.fleet import ROUTERS, WORKERS, Fleet
from loadtests.rollout.kubectl import wait_until

WARM_UP_TURNS = 3
REST_TURNS = 5
SLOW_SECONDS = 10
"""Far longer than the two seconds that the kubelet leaves even a pod that is deleted by force."""


def take_steps(fleet: Fleet) -> None:
    edition = "1"
    fleet.enter("start", turns=WARM_UP_TURNS)
    fleet.enter("rest", turns=REST_TURNS, edition=edition)
    for step in fleet.settings.steps:
        print(f"{step}: ", end="", flush=True)
        began = time.monotonic()
        fleet.enter(step)
        _ACTIONS[step](fleet)
        fleet.settle()
        # A session that has moved misses the cache on its next turn, which still belongs to the step.
        fleet.enter(step)
        print(f"{time.monotonic() - began:.0f} s", flush=True)
        edition = {"image": "2", "undo": "1"}.get(step, edition)
        fleet.enter("rest", turns=REST_TURNS, edition=edition)


def _scale(fleet: Fleet) -> None:
    for replicas in (4, 2, 3):
        fleet.kubectl("scale", WORKERS, f"--replicas={replicas}")
        fleet.settle()
        fleet.enter("scale", turns=2)


def _kill(fleet: Fleet) -> None:
    fleet.enter("kill", slow_seconds=SLOW_SECONDS)
    callers = wait_until("a worker is busy", fleet.callers)
    fleet.kubectl("delete", "pod", max(callers, key=callers.__getitem__), "--force", "--grace-period=0")
    fleet.enter("kill")


_ACTIONS: dict[str, Callable[[Fleet], object]] = {
    "workers": lambda fleet: fleet.kubectl("rollout", "restart", WORKERS),
    "routers": lambda fleet: fleet.kubectl("rollout", "restart", ROUTERS),
    "both": lambda fleet: fleet.kubectl("rollout", "restart", ROUTERS, WORKERS),
    "image": lambda fleet: fleet.kubectl("set", "image", ROUTERS, WORKERS, f"*={fleet.settings.next_image}"),
    "undo": lambda fleet: fleet.kubectl("rollout", "undo", ROUTERS, WORKERS),
    "scale": _scale,
    "kill": _kill,
}
