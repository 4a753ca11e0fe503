"""What follows from an attempt: its result when the outcome is known, and its effect's rule when it is not."""

from roost.kernel import claims, doubts
from roost.kernel import events as e
from roost.kernel.draft import Draft
from roost.kernel.fold import CRASH
from roost.kernel.inputs import Returned, Unknown, Unstarted
from roost.kernel.specs import ToolSpec
from roost.kernel.state import Call, Run
from roost.kernel.values import NULL

FIRST_DELAY_MS = 200
MAX_DELAY_MS = 5000
TIMEOUT = "timeout"

_STRICTNESS = list(e.Effect)


def stricter(recorded: e.Effect, current: e.Effect) -> e.Effect:
    return max(recorded, current, key=_STRICTNESS.index)


def returned(draft: Draft, result: Returned) -> None:
    found, doubt = draft.open_call(result.call), draft.state.doubt(result.call)
    # A success settles the matter whichever attempt had it. A failure speaks for its own attempt only.
    if doubt and (result.outcome is e.Outcome.DONE or result.attempt == doubt.started.attempt):
        doubts.settle(draft, doubt, result.outcome, result.result, "late_result")
    elif found and not doubt and (started := found[1].started) and result.attempt == found[1].attempts:
        claims.conclude(draft, draft.tool_of(*found), started, result.outcome, result.result)
        draft.finish_call(*found, result.outcome, result.result)
    elif result.late:
        draft.emit("", e.LateResultRecorded(result.call, result.attempt, result.outcome, result.result))


def unknown(draft: Draft, result: Unknown) -> None:
    if (found := draft.open_call(result.call)) and result.attempt == found[1].attempts:
        _not_known(draft, *found, result.error)


def lost(draft: Draft, run: Run, call: Call) -> None:
    _not_known(draft, run, call, CRASH)


def unstarted(draft: Draft, result: Unstarted) -> None:
    if (found := draft.open_call(result.call)) and result.attempt == found[1].attempts:
        run, call = found
        if call.started and not call.unknowns:
            claims.conclude(draft, None, call.started, e.Outcome.FAILED, NULL)
        draft.emit(run.id, e.ToolWithdrawn(call.id))


def may_run_again(draft: Draft, run: Run, call: Call, tool: ToolSpec | None) -> bool:
    """For a call between attempts. A deploy may have changed its tool since the last one was judged."""
    if _is_repeatable(call, tool):
        return draft.is_past(call.retry_at_ms)
    _give_up(draft, run, call, tool, "changed_tool")
    return False


def _is_repeatable(call: Call, tool: ToolSpec | None) -> bool:
    if call.started is None or tool is None or tool.fingerprint != call.started.fingerprint:
        return False
    return stricter(call.started.effect, tool.effect) is not e.Effect.AT_MOST_ONCE


def _not_known(draft: Draft, run: Run, call: Call, error: str) -> None:
    tool = draft.tool_of(run, call)
    has_retries = tool is not None and call.failures < tool.retries
    if _is_repeatable(call, tool) and (error == CRASH or has_retries) and not draft.live.stopping:
        delay_ms = 0 if error == CRASH else min(FIRST_DELAY_MS << min(call.failures, 10), MAX_DELAY_MS)
        draft.emit(run.id, e.ToolUnknown(call.id, error, draft.now_ms + delay_ms))
    else:
        _give_up(draft, run, call, tool, error)


def _give_up(draft: Draft, run: Run, call: Call, tool: ToolSpec | None, error: str) -> None:
    recorded = call.started.effect if call.started else e.Effect.READ
    in_doubt = stricter(recorded, tool.effect if tool else recorded) is not e.Effect.READ
    draft.emit(run.id, e.ToolUnknown(call.id, error, doubt=in_doubt))
    if not in_doubt:
        how = {TIMEOUT: "timed out", CRASH: "was interrupted", "changed_tool": "has changed"}.get(error)
        draft.finish_call(run, call, e.Outcome.FAILED, f"The tool {how or f'failed with {error}'}.")
