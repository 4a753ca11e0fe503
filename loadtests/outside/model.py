"""A scripted model in OpenAI's Chat Completions format. Its answer tells what it was shown.

To `Pay 7.` it calls `pay` until that works. `Take 9 s.` makes it that much slower. Its answer is the instructions,
the number of the user's messages in its context, and the last of them.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

Json = dict[str, Any]


class ScriptedModel:
    def __init__(self, first_token_seconds: float, token_seconds: float) -> None:
        self._first_token_seconds, self._token_seconds = first_token_seconds, token_seconds
        self._callers: Counter[str] = Counter()

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/chat/completions", self._complete), web.get("/callers", self._list_callers)]

    async def _list_callers(self, _: web.Request) -> web.Response:
        """How many calls each host has in flight."""
        return web.json_response(+self._callers)

    async def _complete(self, http: web.Request) -> web.StreamResponse:
        request, caller = await http.json(), http.headers.get("caller", "")
        self._callers[caller] += 1
        try:
            return await (self._stream(http, request) if request.get("stream") else self._whole(request))
        finally:
            self._callers[caller] -= 1

    async def _whole(self, request: Json) -> web.Response:
        deltas = [delta async for delta in self._deltas(request["messages"])]
        message = {"role": "assistant", "content": "".join(delta.get("content", "") for delta in deltas)}
        if "tool_calls" in deltas[0]:
            message |= deltas[0]
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(deltas)}
        return web.json_response({"model": request["model"], "choices": [choice], "usage": _usage(request, deltas)})

    async def _stream(self, http: web.Request, request: Json) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)

        async def send(**fields: object) -> None:
            await response.write(f"data: {json.dumps({'model': request['model'], **fields})}\n\n".encode())

        deltas = []
        async for delta in self._deltas(request["messages"]):
            deltas.append(delta)
            await send(choices=[{"index": 0, "delta": delta}])
        await send(choices=[{"index": 0, "delta": {}, "finish_reason": _finish_reason(deltas)}])
        await send(choices=[], usage=_usage(request, deltas))
        await response.write_eof(b"data: [DONE]\n\n")
        return response

    async def _deltas(self, messages: list[Json]) -> AsyncIterator[Json]:
        asked = [message["content"] for message in messages if message["role"] == "user"]
        slower = re.search(r"Take (\d+) s\.", asked[-1])
        await asyncio.sleep(self._first_token_seconds + (int(slower[1]) if slower else 0))
        payment = re.search(r"Pay (\w+)\.", asked[-1])
        if payment and messages[-1]["content"] != "paid":
            function = {"name": "pay", "arguments": json.dumps({"reference": payment[1]})}
            yield {
                "tool_calls": [{"index": 0, "id": f"call_{len(messages)}", "type": "function", "function": function}]
            }
            return
        instructions = messages[0]["content"] if messages[0]["role"] in ("system", "developer") else ""
        first, *words = f"{instructions} Message {len(asked)} was: {asked[-1]}".split(" ")
        yield {"content": first}
        for word in words:
            await asyncio.sleep(self._token_seconds)
            yield {"content": f" {word}"}


def _finish_reason(deltas: list[Json]) -> str:
    return "tool_calls" if "tool_calls" in deltas[0] else "stop"


def _usage(request: Json, deltas: list[Json]) -> Json:
    prompt = len(json.dumps(request["messages"])) // 4
    return {"prompt_tokens": prompt, "completion_tokens": len(deltas), "total_tokens": prompt + len(deltas)}
