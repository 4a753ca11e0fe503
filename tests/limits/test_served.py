"""Limits as an operator sets them and a caller meets them."""

import asyncio
import json
from pathlib import Path

from tests.support.cluster import Cluster


async def test_limits_hold_each_tenant_and_leave_the_others_alone(database_url, redis_url, tmp_path):
    async with Cluster(database_url, tmp_path, redis_url=redis_url) as cluster:
        commands = (["hasty", "--requests-per-second=0.01"], ["costly", "--usd-per-day=0.3", "--model-calls=2"])
        done = await asyncio.gather(*(cluster.command("tenants", "set", *command) for command in commands))
        assert [command.returncode for command in done] == [0, 0]
        await asyncio.gather(cluster.router(), cluster.worker(Path(__file__).with_name("app.py"), "--max-runs=4"))
        hasty, costly, busy = await asyncio.gather(
            *(cluster.client(tenant=name) for name in ("hasty", "costly", "busy"))
        )

        assert (await hasty.send("s", "Hi")).status == 200
        refused = await hasty.get("/v1/sessions")
        assert (refused.status, int(refused.headers["retry-after"]) > 1) == (429, True)

        gate = tmp_path / "gate"
        held = [await busy.send(f"s{number}", str(gate), wait=False) for number in range(5)]
        assert [response.status for response in held] == [202, 202, 202, 202, 503]
        runs = [(await costly.send(f"s{number}", "Hi")).ok() for number in range(8)]
        gate.touch()

        assert (runs[0]["status"], runs[-1]["status"], runs[-1]["reason"]["code"]) == (
            "completed",
            "exhausted",
            "usd_per_day",
        )
        listed = json.loads((await cluster.command("tenants", "--json")).stdout)
        assert listed[0]["usd_today"] == round(sum(run["usage"]["cost_usd"] for run in runs), 12) <= 0.3

        wrong = await cluster.command("tenants", "set", "hasty", "--model-calls=nan")
        assert (wrong.returncode, "--model-calls" in wrong.stderr) == (1, True)
