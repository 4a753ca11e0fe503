"""The names that metrics and spans may use. They are fixed at start-up, so no caller or model can add one."""

from collections.abc import Iterator

from roost.app.opening import OpenApp
from roost.kernel import events as e
from roost.kernel.lifecycle import Status
from roost.kernel.specs import CONTEXT_EXCEEDED, DAILY_SPEND, AgentSpec
from roost.kernel.state import Call, Session
from roost.kernel.step import Step

OTHER = "other"
UNKNOWN_TOOL = "(unknown)"
"""No tool can have this name."""

MODEL_FAILURES = (
    CONTEXT_EXCEEDED,
    "model_broken_reply",
    "model_not_found",
    "model_rate_limited",
    "model_rejected",
    "model_timeout",
    "model_unauthorized",
    "model_unavailable",
)
REASONS = {
    Status.COMPLETED: ("none",),
    Status.CANCELLED: ("cancelled", "interrupted", OTHER),
    Status.EXHAUSTED: ("steps", "tokens", "cost_usd", "seconds", "tool_calls", DAILY_SPEND, OTHER),
    Status.FAILED: (
        *MODEL_FAILURES,
        "crash_loop",
        "instructions_error",
        "loop_error",
        "model_empty_reply",
        "model_refused",
        "unknown_price",
        OTHER,
    ),
}


def reason_of(end: e.RunFinished) -> str:
    known = REASONS[end.status]
    return end.reason.code if end.reason and end.reason.code in known else known[-1]


def failure_of(end: e.ModelFailed) -> str:
    """A call also ends without a reply when its run is stopped, which is no fault of the model's."""
    return end.reason.code if end.reason.code in MODEL_FAILURES else OTHER


def models_of(agent: AgentSpec) -> set[str]:
    return {model.setup.id for member in _family(agent) for model in member.models}


def tools_of(app: OpenApp) -> set[str]:
    agents = [member for agent in app.agents.values() for member in _family(agent.spec)]
    return {name for agent in agents for tools in (agent.tools, *agent.programs.values()) for name in tools}


def call_in(state: Session, call_id: str) -> Call | None:
    for run in state.live.runs if state.live else ():
        if call := run.call(call_id):
            return call
    return None


def asked_name(before: Session, step: Step, call_id: str) -> str:
    """The tool that a call asked for, in this step or an earlier one. A model wrote it, so it may be anything."""
    if call := call_in(before, call_id):
        return call.asked.name
    seq, _, index = call_id.partition(".")
    position = int(seq) - before.version - 1
    if position >= 0 and isinstance(asking := step.bodies[position], e.ModelReplied | e.ToolsRequested):
        return asking.calls[int(index)].name
    return UNKNOWN_TOOL


def _family(agent: AgentSpec) -> Iterator[AgentSpec]:
    yield agent
    for child in agent.agents.values():
        yield from _family(child)
