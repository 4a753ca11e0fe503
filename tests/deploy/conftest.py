import os
import shutil

import pytest

from loadtests import local
from roost_cli.local import conda


@pytest.fixture
def kubectl_with_no_cluster(monkeypatch, tmp_path):
    """kubectl on PATH, with a configuration that cannot lead to the developer's own cluster."""
    if not shutil.which("kubectl"):
        monkeypatch.setenv("PATH", str(conda.fetch("kubernetes-client") / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    return tmp_path / "kubeconfig"


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("LOADTEST_", "ROLLOUT_", "K6_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def outside_url():
    with local.outside("--first-token-seconds=0.1", "--token-seconds=0.02") as url:
        yield url
