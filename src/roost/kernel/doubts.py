"""Doubts: effects that may or may not have happened, until `reconcile`, a person or a late result says which."""

from typing import Literal

from msgspec import Raw

from roost.errors import Refusal
from roost.kernel import claims, tasks
from roost.kernel import events as e
from roost.kernel.chain import timestamp
from roost.kernel.draft import Draft
from roost.kernel.inputs import Decide, Reconcile, Reconciled, Subject
from roost.kernel.state import Doubt
from roost.kernel.values import NULL, as_text, excerpt, raw

STILL_RUNNING = "timeout_still_running"
"""A time-out that could not stop the call. It may act at any later time, so `reconcile` cannot rule it out."""


def pursue(draft: Draft, doubt: Doubt, *, may_reconcile: bool = True) -> None:
    """Do what is due about a doubt. Until its start has timed out, the effect may yet happen."""
    started = doubt.started
    if doubt.decision:
        return
    if doubt.denied:
        if draft.is_past(started.timeout_at_ms):
            text = f"A person has confirmed that this call did not take effect. {doubt.denied.note}".strip()
            settle(draft, doubt, e.Outcome.FAILED, raw(text), "decision")
        return
    tool = draft.tool_at(doubt.agents, doubt.program, started.tool)
    if not (may_reconcile and tool and tool.has_reconcile and tool.fingerprint == started.fingerprint):
        _ask(draft, doubt)
    elif draft.is_past(started.timeout_at_ms):
        if (stop_at_ms := draft.moment.stop_at_ms) is not None:
            if tasks.reconcile(started.call) in draft.running and draft.is_past(stop_at_ms):
                draft.abort(tasks.reconcile(started.call))
            draft.leaves_work = True
            return
        subject = Subject(
            doubt.agents,
            doubt.run,
            doubt.metadata,
            doubt.program,
            started.tool,
            started.arguments,
            started.key,
            doubt.approved_by,
        )
        draft.command(Reconcile(tasks.reconcile(started.call), started.call, subject))


def reconciled(draft: Draft, result: Reconciled) -> None:
    doubt = draft.state.doubt(result.call)
    if doubt and result.outcome is e.Outcome.FAILED and doubt.error == STILL_RUNNING:
        if not doubt.decision:
            _ask(draft, doubt, reconcile="It has not happened yet.")
    elif doubt and result.outcome is not e.Outcome.IN_DOUBT:
        settle(draft, doubt, result.outcome, result.result, "reconcile")
    elif doubt and not doubt.decision:
        _ask(draft, doubt, reconcile=as_text(result.result))


def answer(draft: Draft, doubt: Doubt, order: Decide) -> None:
    if order.answer not in ("happened", "did_not_happen") or order.scope != "call":
        raise Refusal(
            400, "invalid_answer", "A doubt takes the `answer` `happened` or `did_not_happen`, and no `scope`."
        )
    status: e.DecisionStatus = "happened" if order.answer == "happened" else "did_not_happen"
    draft.emit(doubt.run, e.DecisionClosed(order.decision, status, order.answer, order.user, order.key_id, order.note))
    if order.answer == "happened":
        result = order.result if order.result != NULL else raw("A person has confirmed that this call took effect.")
        settle(draft, doubt, e.Outcome.DONE, result, "decision")


def settle(
    draft: Draft, doubt: Doubt, outcome: e.Outcome, result: Raw, by: Literal["reconcile", "decision", "late_result"]
) -> None:
    started, done = doubt.started, outcome is e.Outcome.DONE
    draft.abort(tasks.reconcile(started.call))
    if doubt.decision:
        status: e.DecisionStatus = "happened" if done else "did_not_happen"
        draft.emit(doubt.run, e.DecisionClosed(doubt.decision.id, status, note="The tool's own result arrived."))
    runs = draft.state.live.runs if draft.state.live else []
    waiting = [(run, call) for run in runs for call in run.calls if call.doubt == started.call and not call.outcome]
    notice = ""
    if not waiting:
        call = f"{started.tool}({excerpt(as_text(started.arguments), 2000)})"
        verdict = "took effect" if done else "did not take effect"
        notice = f"[System notice] The call {call}, which was in doubt, {verdict}: {excerpt(as_text(result), 2000)}"
    claims.conclude(draft, draft.tool_at(doubt.agents, doubt.program, started.tool), started, outcome, result)
    draft.emit(doubt.run, e.DoubtSettled(started.call, outcome, by, result, notice))
    for run, waiter in waiting:
        draft.finish_call(run, waiter, outcome, result)


def _ask(draft: Draft, doubt: Doubt, **more: str) -> None:
    started = doubt.started
    details = {"error": doubt.error, "idempotency_key": started.key, "times_out_at": timestamp(started.timeout_at_ms)}
    opened = e.DecisionOpened(
        id=draft.new_decision_id(),
        decision="in_doubt",
        run=doubt.run,
        call=started.call,
        tool=started.tool,
        arguments=started.arguments,
        created_at_ms=draft.now_ms,
        user=draft.state.user,
        key_id=doubt.key_id,
        details=raw(details | more),
    )
    draft.emit(doubt.run, opened)
