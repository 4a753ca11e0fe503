"""What `make rollout-test` refuses before it touches a cluster."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from loadtests.rollout.kubectl import Stop
from loadtests.rollout.settings import read_settings
from roost_cli.local.ports import free_port

IMAGES = {"ROLLOUT_IMAGE": "load:1", "ROLLOUT_NEXT_IMAGE": "load:2"}


@pytest.mark.parametrize("confirmed", ["", "yes", "staging"])
def test_it_shows_the_context_and_stops_unless_that_one_is_confirmed(kubectl_with_no_cluster, monkeypatch, confirmed):
    config = {
        "current-context": "production",
        "contexts": [{"name": "production", "context": {"cluster": "nothing"}}],
        "clusters": [{"name": "nothing", "cluster": {"server": f"http://127.0.0.1:{free_port()}"}}],
    }
    kubectl_with_no_cluster.write_text(json.dumps(config))
    for name, value in (IMAGES | {"ROLLOUT_CONTEXT": confirmed}).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-m", "loadtests.rollout"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "kubectl points at the context production.\n")
    assert "ROLLOUT_CONTEXT=production" in done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ROLLOUT_IMAGE", ""),
        ("ROLLOUT_NEXT_IMAGE", ""),
        ("ROLLOUT_NEXT_IMAGE", "load:1"),
        ("ROLLOUT_STEPS", "workers,restart"),
        ("ROLLOUT_STEPS", "undo"),
        ("ROLLOUT_STEPS", "image,both,undo"),
        ("ROLLOUT_USERS", "0"),
        ("ROLLOUT_USERS", "many"),
        ("ROLLOUT_DRAIN", "0"),
        ("ROLLOUT_REDIS_URL", "redis://redis"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(Stop, match=name):
        read_settings(IMAGES | {name: value})
