"""The k6 rollout scenario, briefly, against local processes. The model is scripted."""

import asyncio

from loadtests import local
from tests.deploy.balancer import Balancer
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

APP = "loadtests/app.py"
USERS = 4


async def test_replacing_every_process_under_load_crosses_no_threshold(database_url, redis_url, outside_url, tmp_path):
    async def enter(name, users=USERS, **details):
        await asyncio.to_thread(local.ask, f"{outside_url}/phase", "PUT", {"name": name, "users": users, **details})

    env = {"LOADTEST_OUTSIDE_URL": outside_url, "ROOST_HOLD_SECONDS": "80"}
    async with Cluster(database_url, tmp_path, redis_url=redis_url, env=env) as cluster:
        router, successor, worker, key = await asyncio.gather(
            cluster.router(), cluster.router(), cluster.worker(APP), cluster.key("load", "chat")
        )
        async with Balancer(router.port) as service:
            variables = env | {"ROOST_URL": service.url, "ROOST_API_KEY": key, "LOADTEST_STEPS": "both"}
            variables |= {"LOADTEST_USERS": str(USERS), "LOADTEST_THINK_SECONDS": "0.2"}
            with local.k6("rollout", variables) as k6:
                await enter("rest", turns=4, edition="1")
                # Slow turns, and a successor that starts only now, so that the worker is busy when it is stopped.
                await enter("both", slow_seconds=2)
                await eventually(lambda: asyncio.to_thread(local.ask, f"{outside_url}/callers"))
                service.port = successor.port
                await cluster.worker(APP, env={"LOADTEST_EDITION": "2"}, wait=False)
                assert await asyncio.gather(router.stop(), worker.stop()) == [0, 0]
                await enter("rest", turns=4, edition="2")
                await enter("done", users=0)
                assert await asyncio.to_thread(k6.wait_or_kill, 120) == 0
