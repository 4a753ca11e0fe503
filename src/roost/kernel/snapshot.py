"""Snapshots: an idle session's state, naming its window by position. A cold load costs the window, not the history."""

from copy import copy

import msgspec

from roost.kernel.chain import Event
from roost.kernel.events import decode
from roost.kernel.fold import in_session_window
from roost.kernel.state import Session
from roost.kernel.values import encode
from roost.kernel.window import KINDS, Window

EVERY_EVENTS = 64
LAYOUT = 1
"""Raise this when `Session` changes. A snapshot is only a cache, so one of another layout is passed over."""

_DECODER = msgspec.json.Decoder(tuple[int, Session])


def is_due(before: Session, after: Session) -> bool:
    return after.idle_at == after.version and after.version // EVERY_EVENTS > before.idle_at // EVERY_EVENTS


def take(state: Session) -> bytes:
    bare, window = copy(state), state.window
    bare.window = Window(start=window.start, fresh_from=window.fresh_from, measured=window.measured)
    return encode((LAYOUT, bare))


class Restoring:
    """A snapshot on its way back to a state: give `add` the events after `after`, up to the snapshot's version."""

    def __init__(self, state: Session) -> None:
        self._state, self._window = state, Window()
        self.after, self.until = state.window.start - 1, state.version

    @classmethod
    def of(cls, data: bytes) -> "Restoring | None":
        try:
            layout, state = _DECODER.decode(data)
        except ValueError:
            return None
        return cls(state) if layout == LAYOUT else None

    def add(self, events: list[Event]) -> None:
        see = self._window.see
        for event in events:
            if event.kind in KINDS and in_session_window(event):
                see(event.seq, event.run, decode(event))

    def finish(self) -> Session:
        window, kept = self._window, self._state.window
        window.start, window.fresh_from, window.measured = kept.start, kept.fresh_from, kept.measured
        self._state.window = window
        return self._state
