"""Every transition that a run can make. A pair that is missing from the table is refused."""

from collections.abc import Mapping
from enum import StrEnum

from roost.errors import BrokenInvariant


class Status(StrEnum):
    QUEUED = "queued"
    THINKING = "thinking"
    ACTING = "acting"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXHAUSTED = "exhausted"


class Trigger(StrEnum):
    STARTED = "started"
    PROMPTED = "prompted"
    CALLED = "called"
    ASKED = "asked"
    RESUMED = "resumed"
    ANSWERED = "answered"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXHAUSTED = "exhausted"


TRANSITIONS: Mapping[Status, Mapping[Trigger, Status]] = {
    Status.QUEUED: {
        Trigger.STARTED: Status.THINKING,
        Trigger.FAILED: Status.FAILED,
    },
    Status.THINKING: {
        Trigger.PROMPTED: Status.THINKING,
        Trigger.CALLED: Status.ACTING,
        Trigger.ANSWERED: Status.COMPLETED,
        Trigger.FAILED: Status.FAILED,
        Trigger.CANCELLED: Status.CANCELLED,
        Trigger.EXHAUSTED: Status.EXHAUSTED,
    },
    Status.ACTING: {
        # No way to COMPLETED: an answer always comes from a recorded model call.
        Trigger.PROMPTED: Status.THINKING,
        Trigger.CALLED: Status.ACTING,
        Trigger.ASKED: Status.WAITING,
        Trigger.FAILED: Status.FAILED,
        Trigger.CANCELLED: Status.CANCELLED,
        Trigger.EXHAUSTED: Status.EXHAUSTED,
    },
    Status.WAITING: {
        # No way to EXHAUSTED: waiting spends no budget.
        Trigger.RESUMED: Status.ACTING,
        Trigger.FAILED: Status.FAILED,
        Trigger.CANCELLED: Status.CANCELLED,
    },
    Status.COMPLETED: {},
    Status.FAILED: {},
    Status.CANCELLED: {},
    Status.EXHAUSTED: {},
}

ENDINGS: Mapping[Status, Trigger] = {
    Status.COMPLETED: Trigger.ANSWERED,
    Status.FAILED: Trigger.FAILED,
    Status.CANCELLED: Trigger.CANCELLED,
    Status.EXHAUSTED: Trigger.EXHAUSTED,
}


class IllegalTransition(BrokenInvariant):
    pass


def transition(status: Status, trigger: Trigger) -> Status:
    try:
        return TRANSITIONS[status][trigger]
    except KeyError:
        raise IllegalTransition(f"a run that is {status} cannot be {trigger}") from None
