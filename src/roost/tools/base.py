"""What the gateway needs of a tool, wherever it comes from, and the checks on settings that all tools share."""

import importlib.util
import math
import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Raw

from roost.errors import AppError, ToolError
from roost.kernel.events import Effect
from roost.kernel.inputs import Asking
from roost.kernel.specs import ToolSpec
from roost.tools.context import Context

EffectName = Literal["read", "idempotent", "at_most_once"]

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""The tool names that every provider accepts."""

EFFECT_ADVICE = (
    'Give effect="read" if it changes nothing, "idempotent" if a repeat with the same ctx.idempotency_key '
    'is harmless, and "at_most_once" otherwise.'
)
_MAX_TIMEOUT_SECONDS = 365 * 86_400


class NotReached(ToolError):
    """This attempt never left. Unlike other `ToolError`s, it says nothing of an earlier attempt at the same call."""


@runtime_checkable
class Tool(ToolSpec, Protocol):
    """`arguments` is always what `validate` returned. Exceptions propagate; time-outs are the caller's job."""

    @property
    def name(self) -> str: ...

    @property
    def threaded(self) -> bool:
        """Whether a call runs in a thread, which goes on when the wait for it is cancelled."""

    async def run(self, ctx: Context[Any], arguments: Raw) -> Raw:
        """`ToolError` says that nothing happened. Any other exception leaves the outcome unknown."""

    async def apply_rule(self, ctx: Context[Any], arguments: Raw) -> Asking | None:
        """None allows the call, and `ToolError` refuses it."""

    async def reconcile(self, ctx: Context[Any], arguments: Raw) -> Raw:
        """The result of a call that did happen. `ToolError` says that it did not."""


@runtime_checkable
class Toolset(Protocol):
    """A source of tools that are known only at start-up."""

    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]: ...


def checked_effect(owner: str, effect: object) -> Effect:
    if effect is None:
        raise AppError("invalid_tool", f"{owner} has no effect=. {EFFECT_ADVICE}")
    if not isinstance(effect, str) or effect not in tuple(Effect):
        raise AppError("invalid_tool", f"{owner} has effect={effect!r}. {EFFECT_ADVICE}")
    return Effect(effect)


def checked_timeout_ms(owner: str, seconds: float) -> int:
    if type(seconds) not in (int, float) or not 0 < seconds <= _MAX_TIMEOUT_SECONDS:
        raise AppError(
            "invalid_tool", f"{owner} has timeout_seconds={seconds!r}. Give a number above 0 and within a year."
        )
    return math.ceil(seconds * 1000)


def checked_retries(owner: str, retries: int) -> int:
    if type(retries) is not int or retries < 0:
        raise AppError("invalid_tool", f"{owner} has retries={retries!r}. Give a whole number, 0 or more.")
    return retries


def require_extra(owner: str, module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise AppError("missing_extra", f"{owner} needs Roost's `{extra}` extra. Install `roost[{extra}]`.")
