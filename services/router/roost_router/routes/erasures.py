"""Erasing old sessions, or all that one user left, a batch at a time."""

import time

from fastapi import APIRouter, Request
from starlette.responses import Response

from roost.client.views import Erasure
from roost.errors import Refusal
from roost.store.interface import SessionRow, Sessions
from roost.store.postgres.remains import Remains
from roost_router.answers import json_response
from roost_router.bodies import body_of, parse_body
from roost_router.moments import as_ms
from roost_router.openapi import answer, as_json, operation
from roost_router.parts import Parts
from roost_router.requests import NewErasure
from roost_router.routes.parameters import MAX_LIMIT, Admin, Router

BATCH_SECONDS = 5.0
"""A batch of long sessions stops early, well inside its caller's time-out."""

routes = APIRouter(tags=["Sessions"], default_response_class=Response)


@routes.post("/v1/erasures", **operation("admin", {200: answer("One batch.", as_json(Erasure))}, body=NewErasure))
async def erase(request: Request, parts: Router, caller: Admin) -> Response:
    """Erase a batch of the sessions that match, and skip the busy ones. Repeat it with `after` while there is `more`.

    With `user` alone, the last batches also erase that user's memories and the results of their business keys.
    """
    asked, _ = parse_body(await body_of(request), NewErasure)
    if asked.user is None and asked.updated_before is None:
        raise Refusal(400, "invalid_request", "Say what to erase, with `updated_before`, `user` or both.")
    batch = await _erase_sessions(parts.store.sessions, caller.tenant, asked)
    if asked.user and asked.updated_before is None and not batch.more:
        # Last, so that nothing is missed that a session wrote before it went.
        (batch.memories, batch.results), batch.more = await _erase_remains(parts, caller.tenant, asked.user, asked)
    return json_response(batch)


async def _erase_sessions(sessions: Sessions, tenant: str, asked: NewErasure) -> Erasure:
    limit, deadline = min(asked.limit, MAX_LIMIT), time.monotonic() + BATCH_SECONDS
    rows = await sessions.page(tenant, asked.after, limit + 1, asked.user, None, as_ms(asked.updated_before))
    batch = Erasure([], [], 0, 0, asked.after, more=False)
    for row in rows[:limit]:
        # With the head that was listed, a message that has arrived since keeps its session.
        match _foreseen(row) if asked.dry_run else await sessions.delete(row.key, row.head):
            case "deleted":
                batch.sessions.append(row.key.session)
            case "busy":
                batch.busy.append(row.key.session)
        batch.next, batch.more = row.key.session, row is not rows[-1]
        if time.monotonic() > deadline:
            break
    return batch


def _foreseen(row: SessionRow) -> str:
    return "busy" if row.run or row.in_doubt else "deleted"


async def _erase_remains(parts: Parts, tenant: str, user: str, asked: NewErasure) -> tuple[Remains, bool]:
    """What went, and whether there may be more."""
    if asked.dry_run:
        return await parts.remains.count(tenant, user), False
    limit = min(asked.limit, MAX_LIMIT)
    erased = await parts.remains.erase(tenant, user, limit)
    return erased, limit in erased
