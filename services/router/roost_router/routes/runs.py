"""Reading, following and cancelling runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from roost.cluster.keys import Role
from roost.cluster.messages import Follow
from roost.cluster.stream import Cursor
from roost.errors import Refusal
from roost.kernel.inputs import Cancel
from roost.kernel.report import Report, RunView
from roost.store.interface import SessionRow
from roost.store.reading import read_report
from roost_router.answers import json_response
from roost_router.errand import Errand
from roost_router.openapi import answer, as_events, as_json, operation
from roost_router.parts import Parts
from roost_router.routes.parameters import (
    NO_SESSION,
    Chatter,
    LastEventId,
    Reader,
    Router,
    SessionId,
    session_row,
    wants_events,
)
from roost_router.stored_runs import narrate
from roost_router.streaming import EventStream, WhileConnected

routes = APIRouter(tags=["Runs"], default_response_class=Response)


@routes.get(
    "/v1/sessions/{id}/runs/{run}",
    **operation(
        "chat or audit",
        {200: answer("The run, or its stream.", as_json(RunView), as_events())},
        {404: "The tenant has no such session or run."},
    ),
)
async def get_run(
    request: Request,
    parts: Router,
    caller: Reader,
    id: SessionId,
    run: str,
    wait: Annotated[bool, Query(description="Answer once the run has ended, or waits on a decision.")] = False,
    last_event_id: LastEventId = "",
) -> Response:
    """A run. With `Accept: text/event-stream`, its stream from the start or from `Last-Event-ID`."""
    row = await session_row(parts, caller, id)
    report = await _report(parts, row, run)
    errand = Errand.about(row, Follow(run))
    if wants_events(request):
        cursor = Cursor.parse(last_event_id)
        errand.cursor, errand.audit = str(cursor), caller.may(Role.AUDIT)
        if report.settled:
            return EventStream(narrate(parts.store.sessions, row.key, report, cursor, audit=errand.audit))
        return EventStream(parts.dispatcher.stream(errand))
    if report.settled or not wait:
        return json_response(report.view())
    async with WhileConnected(request.receive):
        outcome = await parts.dispatcher.ask(errand)
    return Response(outcome.body, media_type="application/json")


@routes.post(
    "/v1/sessions/{id}/cancel",
    **operation(
        "chat",
        {
            200: answer("The run, which has ended.", as_json(RunView)),
            202: answer("The run, which ends when the effect that it has started is over.", as_json(RunView)),
        },
        {404: NO_SESSION, 409: "The session has no live run."},
    ),
)
async def cancel_run(request: Request, parts: Router, caller: Chatter, id: SessionId) -> Response:
    """End the live run. Messages that are queued behind it still run."""
    row = await session_row(parts, caller, id)
    if row.run is None:
        raise Refusal(409, "no_live_run", f"The session {id!r} has no live run to cancel.")
    errand = Errand.about(row, Cancel(caller.key_id, row.run))
    try:
        async with WhileConnected(request.receive):
            outcome = await parts.dispatcher.ask(errand)
    except Refusal as refusal:
        if refusal.code != "no_live_run" or not errand.delivered:
            raise
        # An earlier attempt ended the run, and its answer was lost.
        return json_response((await _report(parts, await session_row(parts, caller, id), row.run)).view())
    return Response(outcome.body, outcome.status, media_type="application/json")


async def _report(parts: Parts, row: SessionRow, run: str) -> Report:
    if report := await read_report(parts.store.sessions, row.key, row.agent, run, row.version):
        return report
    raise Refusal(404, "run_not_found", f"The session {row.key.session!r} has no such run.")
