"""The shapes of responses. Runs and decisions are the kernel's own views."""

from typing import Any, Literal

from msgspec import Struct

from roost.kernel.chain import timestamp
from roost.kernel.report import DecisionView
from roost.store.interface import SessionRow
from roost.store.memories import MemoryRow, Scope


class Problem(Struct, frozen=True):
    code: str
    message: str


class Error(Struct, frozen=True):
    error: Problem


class SessionView(Struct, frozen=True):
    """`run` is the live run, or else the next in the queue."""

    id: str
    agent: str
    user: str | None
    run: str | None
    in_doubt: bool
    version: int
    head: str
    created_at: str
    updated_at: str

    @classmethod
    def of(cls, row: SessionRow) -> "SessionView":
        times = timestamp(row.created_ms), timestamp(row.updated_ms)
        return cls(row.key.session, row.agent, row.user, row.run, row.in_doubt, row.version, row.head.hex(), *times)


class SessionPage(Struct, frozen=True):
    sessions: list[SessionView]
    next: str
    more: bool


class MessageView(Struct, frozen=True):
    seq: int
    run: str
    at: str
    role: Literal["user", "assistant"]
    content: str


class MessagePage(Struct, frozen=True):
    """`next` is a `seq`, or text when the page ends among messages that share one."""

    messages: list[MessageView]
    next: int | str
    more: bool


class EventView(Struct, frozen=True):
    seq: int
    kind: str
    run: str | None
    at: str
    data: dict[str, Any]
    hash: str


class EventPage(Struct, frozen=True):
    events: list[EventView]
    next: int
    more: bool


class DecisionPage(Struct, frozen=True):
    decisions: list[DecisionView]
    next: str
    more: bool


class MemoryView(Struct, frozen=True):
    """`owner` is the tier's session, user or agent. The `run` of a `session` wrote it, or else the key `key_id`."""

    id: str
    scope: Scope
    owner: str
    text: str
    session: str | None
    run: str | None
    key_id: str | None
    created_at: str

    @classmethod
    def of(cls, row: MemoryRow) -> "MemoryView":
        memory, tier = row.memory, row.memory.tier
        writer = memory.session, memory.run, memory.key_id
        return cls(memory.id, tier.scope, tier.owner, memory.text, *writer, timestamp(row.created_ms))


class MemoryPage(Struct, frozen=True):
    memories: list[MemoryView]
    next: str
    more: bool


class Erased(Struct, frozen=True):
    erased: int


class Erasure(Struct):
    """The `sessions` that were erased, the `busy` ones that stay, and how many `memories` and `results` went."""

    sessions: list[str]
    busy: list[str]
    memories: int
    results: int
    next: str
    more: bool


class WorkerView(Struct, frozen=True):
    """`share` is the part of each agent's ring that the worker holds, from 0 to 1."""

    name: str
    state: Literal["active", "draining"]
    agents: tuple[str, ...]
    share: dict[str, float]


class ClusterView(Struct, frozen=True):
    workers: list[WorkerView]


class Health(Struct, frozen=True):
    status: Literal["ok"]
