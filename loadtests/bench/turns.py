"""Conversations with a site. Every answer is checked, so that no contestant can be quick by doing less."""

import asyncio
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from msgspec import json

from loadtests.bench import work
from loadtests.bench.sites import Site

_DELTA = re.compile(rb"^event: delta\ndata: (.*)$", re.MULTILINE)


class Refused(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"HTTP {status}: {body[:300].decode(errors='replace')}")
        self.status = status


@dataclass(slots=True)
class Turn:
    run: dict[str, Any]
    seconds: float
    first_text_seconds: float | None
    streamed: str
    cached: bool


class Conversation:
    """With `whole`, the model must have been shown every earlier turn, which compaction would not do."""

    def __init__(self, http: aiohttp.ClientSession, headers: Mapping[str, str], *, whole: bool = True) -> None:
        self.id = str(uuid.uuid4())
        self.turns = 0
        self._http, self._whole = http, whole
        self._headers = {**headers, "content-type": "application/json"}

    async def turn(self, *, stream: bool = False) -> Turn:
        turn = await self.send(work.message(), stream=stream)
        self.turns += 1
        output, expected = str(turn.run["output"]), work.verdict(self.turns, found=True)
        right = output.startswith(expected) if self._whole else output.split()[1:2] == expected.split()[1:]
        if not right or len(output) != 400 or (stream and turn.streamed != output):
            raise SystemExit(f"Turn {self.turns} of session {self.id} was not done in full: {turn.run}")
        return turn

    async def send(self, content: str, *, stream: bool = False) -> Turn:
        body = json.encode({"content": content} | ({"stream": True} if stream else {}))
        began, first_text, data = time.perf_counter(), None, b""
        async with self._http.post(f"/v1/sessions/{self.id}/messages", data=body, headers=self._headers) as response:
            async for piece in response.content.iter_any():
                data += piece
                if stream and first_text is None and b"event: delta" in data:
                    first_text = time.perf_counter() - began
        seconds = time.perf_counter() - began
        if response.status != 200 or (stream and b"event: run\n" not in data):
            raise Refused(response.status, data[-300:])
        run = json.decode(data.rpartition(b"\ndata: ")[2] if stream else data)
        streamed = "".join(json.decode(delta)["text"] for delta in _DELTA.findall(data))
        return Turn(run, seconds, first_text, streamed, response.headers.get("roost-cache") == "hit")


def conversations(site: Site, count: int, *, whole: bool = True) -> list[Conversation]:
    return [Conversation(site.http, site.headers, whole=whole) for _ in range(count)]


async def play(group: list[Conversation], turns: int, at_once: int = 32, *, stream: bool = False) -> list[Turn]:
    """Take each conversation this many turns further, with `at_once` of them under way at any time."""
    waiting, played = iter(group), []

    async def user() -> None:
        for conversation in waiting:
            played.extend([await conversation.turn(stream=stream) for _ in range(turns)])

    await asyncio.gather(*(user() for _ in range(at_once)))
    return played
