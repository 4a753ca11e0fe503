"""One caller's view of one run, as it is committed. One that falls behind reads the store, and holds nothing up."""

import asyncio
from collections.abc import AsyncIterator

from roost.kernel import events as e
from roost.kernel.chain import Event, first_seq_of
from roost.kernel.report import Report
from roost.store.interface import SessionKey, Sessions
from roost.store.reading import run_events

MAX_BUFFER_BYTES = 256 * 1024

_ROUTINE = frozenset(body.kind for body in (e.ModelRequested, e.ModelReplied, e.ToolStarted, e.ToolFinished))
"""No run settles on these alone, so a caller that only waits for the answer can read them with it."""


class Watch:
    def __init__(self, sessions: Sessions, key: SessionKey, agent: str, run: str, version: int) -> None:
        self.report = Report(key.session, agent, run)
        self.closed = False
        """The runner has let the session go, so nothing more will come here."""
        self.blocked = False
        """The session's live run waits on an open decision."""
        self.dormant = False
        """The session's live run waits for a lost call's time-out, which is not near."""
        self.parked = False
        """The session was let go because it has nothing to do yet, and not to hand it over."""
        self.wants_text = False
        self._sessions, self._key = sessions, key
        self._version = version
        self._buffer: list[Event] = []
        self._buffer_bytes = 0
        self._news = asyncio.Event()

    @property
    def behind(self) -> bool:
        return self.report.version < self._version and not self.report.final

    def give(self, events: list[Event]) -> None:
        if not events:
            return
        if missed := events[0].seq != self._version + 1:
            self._buffer, self._buffer_bytes = [], 0  # Another worker wrote in between, and the store has it all.
        self._version = events[-1].seq
        self._buffer += events
        urgent = missed or self.wants_text or self.blocked or self.dormant
        for event in events:
            self._buffer_bytes += 200 + len(event.data)
            urgent = urgent or event.kind not in _ROUTINE
        if urgent or self._buffer_bytes > MAX_BUFFER_BYTES // 8:
            self._news.set()
        if self._buffer_bytes > MAX_BUFFER_BYTES:
            self._buffer, self._buffer_bytes = [], 0

    def nudge(self) -> None:
        self._news.set()

    async def news(self) -> None:
        await self._news.wait()
        self._news.clear()

    async def catch_up(self) -> AsyncIterator[Event]:
        """Add to the report all that has been committed, and yield each event."""
        report = self.report
        while self.behind:
            after = max(report.version, (first_seq_of(report.run) or 1) - 1)
            if self._buffer and self._buffer[0].seq <= after + 1:
                events, self._buffer, self._buffer_bytes = self._buffer, [], 0
                for event in events:
                    if event.seq > after and not report.final:
                        report.add(event)
                        yield event
                continue
            until = self._buffer[0].seq - 1 if self._buffer else self._version
            async for event in run_events(self._sessions, self._key, report, until):
                yield event
            if report.version < until or not report.found:
                return  # The run is final, or there is no such run.

    async def update(self) -> None:
        async for _ in self.catch_up():
            pass
