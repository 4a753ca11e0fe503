"""Confirms the cluster, and runs the test in a namespace that it makes and then deletes."""

import os
import secrets
import shlex
import signal
import sys
from contextlib import suppress

from loadtests.rollout import manifests
from loadtests.rollout.fleet import Fleet
from loadtests.rollout.kubectl import Kubectl, Stop, run
from loadtests.rollout.settings import read_settings
from loadtests.rollout.steps import take_steps


def main() -> bool:
    context = run("config", "current-context").strip()
    print(f"kubectl points at the context {context}.", flush=True)
    if os.environ.get("ROLLOUT_CONTEXT") != context:
        raise Stop(f"Nothing was done. To run the test on that cluster, add ROLLOUT_CONTEXT={shlex.quote(context)}")
    settings = read_settings(os.environ)
    kubectl = Kubectl(context, f"roost-rollout-{secrets.token_hex(3)}")
    kubectl.create(manifests.namespace(kubectl.namespace))
    try:
        print(f"Deploying to the namespace {kubectl.namespace}.", flush=True)
        fleet = Fleet(kubectl, settings)
        fleet.start()
        take_steps(fleet)
        return fleet.finish()
    except Stop:
        _show_state(kubectl)
        raise
    finally:
        if settings.keep:
            print(f"The namespace {kubectl.namespace} is left for you to delete.")
        else:
            print(f"Deleting the namespace {kubectl.namespace}.", flush=True)
            kubectl("delete", "namespace", kubectl.namespace)


def _show_state(kubectl: Kubectl) -> None:
    for arguments in (
        ("get", "pods"),
        ("get", "events", "--field-selector=type=Warning"),
        ("logs", "--selector=app.kubernetes.io/name=roost", "--all-containers", "--ignore-errors", "--prefix"),
        ("logs", "k6", "--tail=20"),
    ):
        with suppress(Stop):
            print(kubectl(*arguments), file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(0 if main() else "The rollout test failed.")
    except Stop as stop:
        sys.exit(str(stop))
    except KeyboardInterrupt:
        sys.exit(130)
