"""Whole responses: JSON, and the one shape that every error has."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from starlette.responses import Response
from starlette.types import Send

from roost.errors import Refusal, StoreUnavailable
from roost.kernel.values import encode, excerpt

Headers = Sequence[tuple[bytes, bytes]]

log = logging.getLogger(__name__)


async def send_json(send: Send, status: int, body: bytes, headers: Headers = ()) -> None:
    own = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": own})
    await send({"type": "http.response.body", "body": body})


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def error_json(refusal: Refusal) -> bytes:
    return encode({"error": {"code": refusal.code, "message": refusal.message}})


def error_response(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    refusal, headers = as_refusal(error), dict(headers or {})
    if refusal.status == 401:
        headers["www-authenticate"] = "Bearer"
    elif refusal.status in (429, 503):
        headers["retry-after"] = str(refusal.retry_after_seconds)
    return Response(error_json(refusal), refusal.status, headers, "application/json")


async def send_error(send: Send, error: Exception, headers: Headers = ()) -> None:
    response = error_response(error)
    await send(
        {"type": "http.response.start", "status": response.status_code, "headers": [*response.raw_headers, *headers]}
    )
    await send({"type": "http.response.body", "body": response.body})


def as_refusal(error: Exception) -> Refusal:
    """What a caller may know of an error. The text of an unforeseen one goes to the log alone."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, StoreUnavailable):
        return store_away()
    log.error("A request failed", exc_info=error)
    return Refusal(500, "internal_error", "The router failed. Its log has the cause.")


def store_away() -> Refusal:
    return Refusal(503, "store_unavailable", "The database is not answering. Try again shortly.")


def invalid(problems: Iterable[Mapping[str, Any]]) -> Refusal:
    """Pydantic's findings as one refusal that names the fields. A misspelt one comes first: it explains the rest."""
    ordered = sorted(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    return Refusal(400, "invalid_request", " ".join(_sentence(problem) for problem in ordered[:5]))


def _sentence(problem: Mapping[str, Any]) -> str:
    field = excerpt(".".join(map(str, problem["loc"])), 100)
    if problem["type"] == "extra_forbidden":
        return f"`{field}` is not a known field; /docs lists them."
    if problem["type"] == "model_type":
        return f"`{field}`: Input should be an object."
    return f"`{field}`: {problem['msg'].removeprefix('Value error, ')}."
