"""The phase of a rollout test. Whoever rolls out sets it, and each of k6's users reads it before each turn."""

import asyncio
from collections import Counter
from typing import Any

from aiohttp import web


class Phase:
    def __init__(self) -> None:
        self._phase: dict[str, Any] = {"name": "start", "number": 0}
        self._turns: Counter[str] = Counter()
        self._read = asyncio.Condition()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/phase", self._get), web.put("/phase", self._put)]

    async def _get(self, request: web.Request) -> web.Response:
        phase = self._phase
        if user := request.query.get("user"):
            self._turns[user] += 1
            async with self._read:
                self._read.notify_all()
        return web.json_response(phase)

    async def _put(self, request: web.Request) -> web.Response:
        """Answers once `users` users have each begun `turns` turns in the new phase."""
        phase = await request.json()
        users, turns = phase.pop("users", 0), phase.pop("turns", 1)
        self._phase, self._turns = phase | {"number": self._phase["number"] + 1}, Counter()
        async with self._read:
            await self._read.wait_for(lambda: sum(begun >= turns for begun in self._turns.values()) >= users)
        return web.json_response(self._phase)
