"""A session's state. Only the fold changes it, and a step folds into a copy, so a refused commit leaves no trace."""

from msgspec import Raw, Struct, field
from msgspec.structs import replace as copy  # It takes a fraction of the time of `copy.copy`.

from roost.kernel import events as e
from roost.kernel.budget import Spent
from roost.kernel.chain import GENESIS
from roost.kernel.lifecycle import Status
from roost.kernel.loop import Entry, Observed
from roost.kernel.values import NULL
from roost.kernel.window import Window


class Call(Struct):
    id: str
    asked: e.ToolCall
    key: str
    parent: str = ""
    """The program's call, for a call that a program made."""
    cut_off: bool = False
    arguments: Raw | None = None
    """Fixed from the moment that a rule or a person has seen them."""
    cleared: bool = False
    approval: e.DecisionOpened | None = None
    granted: bool = False
    approved_by: str | None = None
    attempts: int = 0
    started: e.ToolStarted | None = None
    """The latest start, if any attempt may have begun."""
    started_ms: int = 0
    in_flight: bool = False
    unknowns: int = 0
    """Attempts that ended with no known outcome."""
    failures: int = 0
    """Those of them that count against `retries`, which a crash does not."""
    retry_at_ms: int = 0
    doubt: str | None = None
    child: str | None = None
    outcome: e.Outcome | None = None
    result: Raw = NULL

    @property
    def awaits_approval(self) -> bool:
        return self.approval is not None and not self.granted and self.outcome is None


class Run(Struct):
    id: str
    status: Status
    task: str
    window: Window | None = None
    """A sub-agent's own. The run that a caller started uses the session's."""
    agents: tuple[str, ...] = ()
    parent_call: str = ""
    spent_before: Spent = Spent()
    active_before_ms: int = 0
    """With `spent_before`: what the runs under this one had used when it started."""
    instructions: str | None = None
    entries: tuple[Entry, ...] = ()
    reply: e.ModelReplied | None = None
    calls: list[Call] = []
    """The current batch. It is emptied when each has its result."""
    adopted: bool = True
    """False while the loop has yet to say whether the model's calls are to be made."""
    note: str = ""
    intent: e.LoopPrompted | None = None
    """A model call that has been decided on, and that the loop is not asked about again."""
    request: e.ModelRequested | None = None
    request_seq: int = 0
    attempt: int = 1
    fallback: int = 0
    retry_at_ms: int = 0
    overflow: int = 0
    """The size of a request that the provider found too long, until a compaction has answered that."""
    halvings: int = 0
    """How often the provider has found the request for this summary too long."""
    overflowed: bool = False
    compacted: bool = False
    """Like `overflowed`, this is about the step in hand, and a reply resets it."""

    @property
    def weight(self) -> int:
        """Roughly the bytes of what the run holds beyond the session's window: its results, whole."""
        results = [result.json for entry in self.entries if isinstance(entry, Observed) for result in entry.results]
        results += [call.result for call in self.calls]
        return sum(500 + len(result) for result in results) + (self.window.weight if self.window else 0)

    def call(self, call: str) -> Call | None:
        for candidate in self.calls:
            if candidate.id == call:
                return candidate
        return None


class Grant(Struct, frozen=True):
    """An approval for more than one call: of one tool, as it then was, for one run or (with no `run`) the session."""

    decision: e.DecisionOpened
    run: str | None
    approved_by: str | None


class Live(Struct):
    """The run that a caller started, with the sub-agents under way on top of it. They share one budget."""

    message: e.MessageAccepted
    runs: list[Run]
    lease: str
    ticked_ms: int
    active_ms: int = 0
    spent: Spent = Spent()
    handed_over: bool = False
    stopping: e.RunStopping | None = None

    @property
    def ticking(self) -> bool:
        return not self.handed_over and self.runs[0].status is not Status.WAITING

    def open_approvals(self) -> list[tuple[Run, Call, e.DecisionOpened]]:
        """Of every run: a parent's later calls can be waiting for a person while its sub-agent works."""
        return [
            (run, call, call.approval)
            for run in self.runs
            for call in run.calls
            if call.approval and call.awaits_approval
        ]


class Doubt(Struct):
    """An effect that may or may not have happened. It belongs to the session, and outlives its run."""

    started: e.ToolStarted
    run: str
    agents: tuple[str, ...]
    program: str
    metadata: Raw
    key_id: str
    approved_by: str | None
    error: str
    decision: e.DecisionOpened | None = None
    denied: e.DecisionClosed | None = None
    """An answer of `did_not_happen` that waits for the start's time-out."""


class Session(Struct):
    version: int = 0
    head: bytes = GENESIS
    tenant: str = ""
    agent: str = ""
    user: str | None = None
    revisions: dict[str, str] = {}
    instructions: str | None = None
    """What the agent's instructions function last gave."""
    grants: tuple[Grant, ...] = ()
    doubts: list[Doubt] = []
    unsure: tuple[e.ToolStarted, ...] = ()
    """The latest calls that failed after an attempt whose outcome was unknown. A repeat of one keeps its key."""
    live: Live | None = None
    window: Window = field(default_factory=Window)
    idle_at: int = 0
    """The version at which the session last had nothing to run."""

    @property
    def next_run(self) -> str | None:
        """The live run or, if there is none, the first in the queue."""
        if self.live:
            return self.live.runs[0].id
        return self.window.held[0][1] if self.window.held else None

    def doubt(self, call: str) -> Doubt | None:
        return next((doubt for doubt in self.doubts if doubt.started.call == call), None)

    def fork(self) -> "Session":
        """A copy that can be folded into without changing this one."""
        state = copy(self)
        state.window = copy(self.window)
        state.doubts = [copy(doubt) for doubt in self.doubts]
        if self.live:
            state.live = copy(self.live)
            state.live.runs = [copy(run) for run in self.live.runs]
            for run in state.live.runs:
                run.calls = [copy(call) for call in run.calls]
                run.window = run.window and copy(run.window)
        return state
