"""The model is tiny, so these assert on the protocol and the chain, and not on its prose."""

import asyncio
from pathlib import Path

import pytest

from tests.support.client import text_of
from tests.support.cluster import Cluster

pytestmark = pytest.mark.timeout(3600)  # The first run downloads the model.


async def test_a_real_model_calls_a_tool_and_streams_its_answer(real_model_env, database_url, redis_url, tmp_path):
    async with Cluster(database_url, tmp_path, redis_url=redis_url, env=real_model_env) as cluster:
        _, worker = await asyncio.gather(cluster.router(), cluster.worker(Path(__file__).with_name("app.py")))
        client = await cluster.client()

        frames = [frame async for frame in client.stream("s", 'Look up the payment with payment_id "P-1042"')]

        run = frames[-1].data
        assert (frames[-1].event, run["status"]) == ("run", "completed"), run
        assert sum(frame.event == "delta" for frame in frames) > 1
        assert text_of(frames).strip().endswith(run["output"].strip())

        assert await worker.stop() == 0  # What follows can come only from Postgres.
        events = await client.events("s")
        results = [event["data"]["result"] for event in events if event["kind"] == "tool.finished"]
        assert results == [{"payment_id": "P-1042", "status": "held"}]
        assert run["usage"]["steps"] == 2
        assert [message["content"] for message in await client.messages("s")][-1] == run["output"]
        print("The model said:", run["output"])
