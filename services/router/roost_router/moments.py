"""The times that callers give."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Strict


def _written_out(text: object) -> str:
    """Pydantic would take a bare number too, and guess its unit. An offset's `+` arrives as a space unless encoded."""
    if not isinstance(text, str) or not re.match(r"\d{4}-", text):
        raise ValueError("Input should be an RFC 3339 time, such as 2030-01-31T09:00:00Z")
    return re.sub(r"(:[\d.]+) (\d\d:\d\d)$", r"\1+\2", text)


Moment = Annotated[datetime, Strict(False), BeforeValidator(_written_out)]


def as_ms(moment: datetime | None) -> int | None:
    """A time with no zone is taken as UTC."""
    if moment is None:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)
