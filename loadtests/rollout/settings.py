"""The test's `ROLLOUT_*` variables."""

from collections.abc import Mapping
from dataclasses import dataclass

from loadtests.rollout.kubectl import Stop

STEPS = ("workers", "routers", "both", "image", "undo", "scale", "kill")


@dataclass(frozen=True)
class Settings:
    image: str
    next_image: str
    k6_image: str
    database_url: str
    redis_url: str
    steps: tuple[str, ...]
    users: int
    drain: bool
    keep: bool


def read_settings(environment: Mapping[str, str]) -> Settings:
    def given(name: str, default: str = "") -> str:
        return environment.get(f"ROLLOUT_{name}", "").strip() or default

    def switch(name: str, default: str) -> bool:
        if given(name, default) not in ("on", "off"):
            raise Stop(f"ROLLOUT_{name} must be on or off, not {given(name)!r}.")
        return given(name, default) == "on"

    steps = tuple(given("STEPS").replace(",", " ").split()) or STEPS
    if unknown := [step for step in steps if step not in STEPS]:
        raise Stop(f"ROLLOUT_STEPS has {unknown[0]!r}. The steps are: {', '.join(STEPS)}.")
    if any(steps[place - 1 : place] != ("image",) for place, step in enumerate(steps) if step == "undo"):
        raise Stop("In ROLLOUT_STEPS, undo must come right after image, which is what it undoes.")
    if not given("IMAGE"):
        raise Stop("Set ROLLOUT_IMAGE to an image built from loadtests/Dockerfile. See docs/operations.md.")
    if "image" in steps and given("NEXT_IMAGE") in ("", given("IMAGE")):
        raise Stop("Set ROLLOUT_NEXT_IMAGE to an image built from loadtests/Dockerfile with EDITION=2.")
    if given("REDIS_URL") and not given("DATABASE_URL"):
        raise Stop("ROLLOUT_REDIS_URL needs ROLLOUT_DATABASE_URL. With neither, the test brings its own.")
    users = given("USERS", "8")
    if not (users.isdecimal() and int(users) > 0):
        raise Stop(f"ROLLOUT_USERS must be a whole number above 0, not {users!r}.")
    return Settings(
        image=given("IMAGE"),
        next_image=given("NEXT_IMAGE"),
        k6_image=given("K6_IMAGE", "grafana/k6:1.2.3"),
        database_url=given("DATABASE_URL"),
        redis_url=given("REDIS_URL"),
        steps=steps,
        users=int(users),
        drain=switch("DRAIN", "on"),
        keep=switch("KEEP", "off"),
    )
