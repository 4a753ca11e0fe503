"""Errors in OpenAI's shape, which is ours with two more fields."""

import re

from starlette.responses import Response

from roost.errors import Refusal
from roost.kernel.values import encode
from roost_router.answers import Headers, as_refusal, error_response
from roost_router.completions.views import OpenAIError, OpenAIProblem

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_LEADING_FIELD = re.compile(r"`([^`]+)`")
_NO_RETRY = (b"x-should-retry", b"false")


def openai_error_json(refusal: Refusal) -> bytes:
    kind = _TYPES.get(refusal.status, "server_error" if refusal.status >= 500 else "invalid_request_error")
    field = _LEADING_FIELD.match(refusal.message)
    return encode(OpenAIError(OpenAIProblem(refusal.code, refusal.message, kind, field[1] if field else None)))


def openai_error_response(error: Exception, headers: Headers = ()) -> Response:
    refusal = as_refusal(error)
    usual = {name: value for name, value in error_response(refusal).headers.items() if name != "content-length"}
    response = Response(openai_error_json(refusal), refusal.status, usual)
    response.raw_headers += headers
    if refusal.status == 409 and _NO_RETRY not in headers:
        response.raw_headers.append(_NO_RETRY)  # OpenAI's clients retry a 409, and ours do not pass with time.
    return response
