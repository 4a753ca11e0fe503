"""The names that callers choose: session ids, users, agents and idempotency keys."""

import re
import secrets
from typing import Annotated
from urllib.parse import unquote_to_bytes

from pydantic import AfterValidator, Field

from roost.errors import Refusal

MAX_NAME_CHARS = 200
MAX_IDEMPOTENCY_KEY_CHARS = 255
CONTROLS = r"\x00-\x1f\x7f-\x9f"

_CONTROL = re.compile(f"[{CONTROLS}]")
_IDEMPOTENCY_KEY = re.compile(rb"[ -~]{1,%d}" % MAX_IDEMPOTENCY_KEY_CHARS)


def _without_controls(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("Input should have no control characters")
    return text


Plain = Annotated[
    str,
    Field(max_length=MAX_NAME_CHARS, json_schema_extra={"pattern": f"^[^{CONTROLS}]*$"}),
    AfterValidator(_without_controls),
]
Name = Annotated[
    str,
    Field(min_length=1, max_length=MAX_NAME_CHARS, json_schema_extra={"pattern": f"^[^{CONTROLS}]*$"}),
    AfterValidator(_without_controls),
]


def session_id(segment: bytes) -> str:
    """A session's id from its segment of the path as it was sent, where `%2F` still differs from `/`."""
    try:
        session = unquote_to_bytes(segment).decode()
    except UnicodeDecodeError:
        raise bad_session_id("is not percent-encoded UTF-8") from None
    if not session:
        raise bad_session_id("is empty")
    if "/" in session:
        raise bad_session_id("holds a `/`")
    if len(session) > MAX_NAME_CHARS:
        raise bad_session_id(f"has {len(session)} characters")
    if _CONTROL.search(session):
        raise bad_session_id("holds a control character")
    return session


def bad_session_id(fault: str) -> Refusal:
    advice = f"Use 1 to {MAX_NAME_CHARS} characters, with no `/` and no control characters."
    return Refusal(400, "invalid_session_id", f"The session id {fault}. {advice}")


def idempotency_key(header: bytes | None) -> str:
    """The caller's key, or else a new one, so that the router's own retries run once too."""
    if header is None:
        return secrets.token_hex(16)
    if not _IDEMPOTENCY_KEY.fullmatch(header):
        advice = f"Idempotency-Key must be 1 to {MAX_IDEMPOTENCY_KEY_CHARS} printable ASCII characters, such as a UUID."
        raise Refusal(400, "invalid_idempotency_key", advice)
    return header.decode()
