"""Serves one peer with the least HTTP that will do, and no router: `python -m loadtests.bench.peers MODULE PORT`.

A peer's module has `opened(database_url)`, which yields `turn(session, content, say)`. Given `say`, a turn streams.
"""

import importlib
import json
import os
import sys

import uvicorn
import uvloop

from loadtests.bench import collector


async def serve(module: str, port: int) -> None:
    async def app(scope, receive, send):
        async def write(kind: str, data: object, *, more: bool) -> None:
            text = f"event: {kind}\ndata: {json.dumps(data)}\n\n" if stream else json.dumps(data)
            await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        async def say(text: str) -> None:
            if text:
                await write("delta", {"text": text}, more=True)

        body = b""
        while (piece := await receive()).get("more_body"):
            body += piece["body"]
        asked = json.loads(body + piece["body"])
        stream = asked.get("stream")
        await send({"type": "http.response.start", "status": 200})
        try:
            output = await turn(scope["path"].split("/")[3], asked["content"], say if stream else None)
        except Exception as error:
            await write("run", {"status": "raised", "output": repr(error)}, more=False)
        else:
            await write("run", {"status": "completed", "output": output}, more=False)

    async with importlib.import_module(f"{__package__}.{module}").opened(os.environ["BENCH_DATABASE_URL"]) as turn:
        collector.tune()
        options = {"http": "httptools", "lifespan": "off", "access_log": False, "timeout_keep_alive": 600}
        await uvicorn.Server(uvicorn.Config(app, port=port, **options)).serve()


uvloop.run(serve(sys.argv[1], int(sys.argv[2])))
