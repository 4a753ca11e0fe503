"""A small client of the HTTP API. It never retries, so that a test sees every failure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    def ok(self):
        """The JSON body of a response that must have succeeded."""
        assert 200 <= self.status < 300, self.text
        return self.json


@dataclass(frozen=True)
class Frame:
    """One server-sent event."""

    event: str
    data: Any
    id: str | None


def text_of(frames):
    """The text that a client shows after these frames."""
    text = ""
    for frame in frames:
        if frame.event == "delta":
            text += frame.data["text"]
        elif frame.event == "reset":
            text = ""
    return text


def session_path(session):
    return f"/v1/sessions/{quote(session, safe='')}"


class Client:
    def __init__(self, url, key=None):
        self.url, self.key = url, key
        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=120),
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self._http.close()

    async def request(self, method, path, **options):
        async with self._http.request(method, self.url + path, **options) as response:
            return Response(response.status, response.headers, await response.text())

    async def get(self, path, **params):
        return await self.request("GET", path, params=params)

    async def post(self, path, body=None, *, headers=None):
        return await self.request("POST", path, json=body, headers=headers)

    async def send(self, session, content, *, headers=None, **fields):
        """Post a message."""
        return await self.post(f"{session_path(session)}/messages", {"content": content, **fields}, headers=headers)

    def stream(self, session, content, *, headers=None, **fields):
        """Post a message, and iterate over the frames of its stream."""
        body = {"content": content, "stream": True, **fields}
        return self.frames("POST", f"{session_path(session)}/messages", json=body, headers=headers)

    async def frames(self, method, path, *, headers=None, **options):
        headers = {"Accept": "text/event-stream", **(headers or {})}
        async with self._http.request(method, self.url + path, headers=headers, **options) as response:
            assert response.status == 200, await response.text()
            pending = b""
            async for chunk in response.content.iter_any():
                *blocks, pending = (pending + chunk).split(b"\n\n")
                for block in blocks:
                    fields = dict(line.partition(": ")[::2] for line in block.decode().split("\n"))
                    if "data" in fields:
                        yield Frame(fields.get("event", "message"), json.loads(fields["data"]), fields.get("id"))

    async def messages(self, session):
        return await self._whole_list(session, "messages")

    async def events(self, session):
        return await self._whole_list(session, "events")

    async def _whole_list(self, session, name):
        items, params = [], {}
        while True:
            page = (await self.get(f"{session_path(session)}/{name}", **params)).ok()
            items += page[name]
            if not page["more"]:
                return items
            params = {"after": page["next"]}
