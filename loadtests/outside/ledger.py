"""A ledger that counts every entry, repeats too."""

import asyncio
from collections import Counter, defaultdict

from aiohttp import web


class Ledger:
    def __init__(self, answer_seconds: float) -> None:
        self._answer_seconds = answer_seconds
        self._accounts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/ledger/{account}", self._enter), web.get("/ledger/{account}", self._read)]

    async def _enter(self, request: web.Request) -> web.Response:
        self._accounts[request.match_info["account"]][(await request.json())["reference"]] += 1
        # Between the entry and the answer, a worker that stops cannot know whether it has paid.
        await asyncio.sleep(self._answer_seconds)
        return web.Response(status=201)

    async def _read(self, request: web.Request) -> web.Response:
        """How often each reference was entered."""
        return web.json_response(self._accounts.get(request.match_info["account"], {}))
