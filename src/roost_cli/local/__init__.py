"""Private Postgres and Redis servers on loopback, for `roost dev` and the tests."""

from roost_cli.local.postgres import Postgres
from roost_cli.local.redis import Redis

__all__ = ["Postgres", "Redis"]
