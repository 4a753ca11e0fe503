"""What the test deploys: an overlay on deploy/k8s/base, written as a user's own would be."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from loadtests.rollout import kubectl
from loadtests.rollout.settings import Settings

LOADTESTS = Path(__file__).resolve().parents[1]
DEPLOY = LOADTESTS.parent / "deploy" / "k8s"


def namespace(name: str) -> dict[str, Any]:
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def roost(settings: Settings) -> str:
    urls = {"ROOST_DATABASE_URL": settings.database_url, "ROOST_REDIS_URL": settings.redis_url}
    return _render(
        resources=[DEPLOY / "base", *([] if settings.database_url else [DEPLOY / "overlays/trial/databases"])],
        components=[LOADTESTS / "k8s", *([] if settings.drain else [LOADTESTS / "k8s/no-drain"])],
        images=[{"name": "roost-app", "newName": settings.image}],
        secretGenerator=[_secret("roost", urls)] if settings.database_url else [],
    )


def k6(settings: Settings, api_key: str) -> str:
    variables = {"ROOST_API_KEY": api_key, "LOADTEST_STEPS": ",".join(settings.steps), "LOADTEST_USERS": settings.users}
    return _render(
        resources=[LOADTESTS / "k8s/k6.yaml"],
        images=[{"name": "k6", "newName": settings.k6_image}],
        secretGenerator=[_secret("k6", variables)],
        configMapGenerator=[{"name": "k6", "files": sorted(LOADTESTS.glob("k6/*.js"))}],
    )


def _secret(name: str, values: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "literals": [f"{key}={value}" for key, value in values.items() if value]}


def _render(**kustomization: object) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        # kustomize takes no absolute path to a folder.
        text = json.dumps(kustomization, default=lambda path: os.path.relpath(path, folder))
        (folder / "kustomization.yaml").write_text(text)
        return kubectl.run("kustomize", "--load-restrictor=LoadRestrictionsNone", str(folder))
