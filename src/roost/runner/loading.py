"""Brings a session's state up to its row: by what a cached state has missed, or from a snapshot."""

from roost.errors import BrokenInvariant
from roost.kernel.chain import first_break
from roost.kernel.fold import fold
from roost.kernel.snapshot import Restoring
from roost.kernel.state import Session
from roost.store.interface import SessionRow, Sessions
from roost.store.reading import pages

_CATCH_UP_EVENTS = 2000
"""Past this many missed events, a snapshot is likely to be the shorter way."""


async def load(sessions: Sessions, row: SessionRow, cached: Session | None) -> Session | None:
    """The state at the row's version, or None if the session was deleted while it was being read."""
    if cached and cached.version and 0 <= row.version - cached.version <= _CATCH_UP_EVENTS:
        state = await _fold_up_to(sessions, row, cached)
        if state is not None:
            return state
    state = await _fold_up_to(sessions, row, await _restore(sessions, row))
    if state is None and (now := await sessions.row(row.key)) and now.head == row.head:
        raise BrokenInvariant(f"the chain of session {row.key.session!r} does not end at its head; run `roost verify`")
    return state


async def _restore(sessions: Sessions, row: SessionRow) -> Session:
    snapshot = await sessions.snapshot(row.key)
    restoring = Restoring.of(snapshot.data) if snapshot and snapshot.version <= row.version else None
    if restoring is None:
        return Session()
    async for page in pages(sessions, row.key, restoring.after, restoring.until):
        restoring.add(page)
    return restoring.finish()


async def _fold_up_to(sessions: Sessions, row: SessionRow, state: Session) -> Session | None:
    """None if the chain does not go on from this state, as after a delete or a failover."""
    async for page in pages(sessions, row.key, state.version, row.version):
        if first_break(page[:1], after=state.version, previous=state.head) is not None:
            return None
        state = fold(page, state)
    return state if (state.version, state.head) == (row.version, row.head) else None
