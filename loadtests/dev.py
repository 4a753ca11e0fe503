"""`make loadtest`: every k6 scenario against a `roost dev` of its own. Arguments go to `loadtests.outside`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from loadtests.local import LOADTESTS, ask, k6, outside, running, wait_until
from roost_cli.local.child import Child
from roost_cli.local.ports import HOST, free_port

WORKERS = 2
REST_TURNS = 8
SCENARIO_SECONDS = 3600


def main() -> list[str]:
    """The scenarios that failed."""
    port = free_port()
    dev = [sys.executable, "-m", "roost_cli", "dev", "app.py", f"--port={port}", f"--workers={WORKERS}"]
    with outside(*sys.argv[1:]) as outside_url, tempfile.TemporaryDirectory() as folder:
        shutil.copy(LOADTESTS / "app.py", folder)
        variables = {
            "ROOST_URL": f"http://{HOST}:{port}",
            "ROOST_API_KEY": "",
            "LOADTEST_OUTSIDE_URL": outside_url,
            "LOADTEST_USERS": os.environ.get("LOADTEST_USERS") or "8",
            "LOADTEST_STEPS": "save",
        }
        with running(dev, cwd=folder, env=os.environ | variables) as roost:
            wait_until("`roost dev` serves", lambda: len(_workers(variables)) == WORKERS, roost)
            failed = []
            for scenario in ("conversations", "streams", "rollout"):
                print(f"\n--- {scenario}", flush=True)
                with k6(scenario, variables) as load:
                    if scenario == "rollout":
                        _deploy_under_load(roost, Path(folder), variables)
                    if load.wait_or_kill(SCENARIO_SECONDS):
                        failed.append(scenario)
            return failed


def _deploy_under_load(roost: Child, folder: Path, variables: dict[str, str]) -> None:
    """Saving `.env` makes `roost dev` replace its workers one by one."""

    def enter(name: str, users: int = int(variables["LOADTEST_USERS"]), **details: object) -> None:
        ask(f"{variables['LOADTEST_OUTSIDE_URL']}/phase", "PUT", {"name": name, "users": users, **details})

    old = _workers(variables)
    enter("rest", turns=REST_TURNS, edition="1")
    enter("save")
    (folder / ".env").write_text("LOADTEST_EDITION=2\n")
    wait_until("the old workers have gone", lambda: old.isdisjoint(_workers(variables)), roost)
    enter("save", turns=2)
    enter("rest", turns=REST_TURNS, edition="2")
    enter("done", users=0)


def _workers(variables: dict[str, str]) -> set[str]:
    return {worker["name"] for worker in ask(f"{variables['ROOST_URL']}/v1/cluster")["workers"]}


if __name__ == "__main__":
    try:
        failures = main()
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(f"Failed: {', '.join(failures)}." if failures else 0)
