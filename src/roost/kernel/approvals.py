"""Approvals: what a rule's verdict leads to, who may answer, and how far a grant reaches."""

import unicodedata

from roost.errors import Refusal
from roost.kernel import events as e
from roost.kernel import spending
from roost.kernel.draft import Draft
from roost.kernel.inputs import Asking, Decide, Ruled
from roost.kernel.specs import ToolSpec
from roost.kernel.state import Call, Grant, Run
from roost.kernel.values import raw


def ruled(draft: Draft, result: Ruled) -> None:
    found = draft.open_call(result.call)
    if found is None or found[1].approval or (tool := draft.tool_of(*found)) is None:
        return
    if draft.live.stopping or draft.now_ms >= spending.deadline_ms(draft):
        return  # The run is about to end, so nobody is asked.
    (run, call), verdict, name = found, result.verdict, found[1].asked.name
    if isinstance(verdict, str):
        draft.emit(run.id, e.ToolFinished(call.id, e.Outcome.DENIED, raw(verdict), name, result.arguments, tool.effect))
    elif verdict is None:
        draft.emit(run.id, e.ToolCleared(call.id, result.arguments))
    elif grant := _grant_for(draft, run, tool, verdict):
        draft.emit(run.id, e.ToolCleared(call.id, result.arguments, grant.decision.id, grant.approved_by))
    else:
        opened = e.DecisionOpened(
            id=draft.new_decision_id(),
            decision="approval",
            run=run.id,
            call=call.id,
            tool=name,
            arguments=result.arguments,
            created_at_ms=draft.now_ms,
            user=draft.state.user,
            key_id=draft.live.message.key_id,
            details=verdict.details,
            expires_at_ms=None if verdict.expires_ms is None else draft.now_ms + verdict.expires_ms,
            second_person=verdict.second_person,
            scopes=tuple(scope for scope in verdict.scopes if scope == "run" or run.window is None),
            fingerprint=tool.fingerprint,
            effect=tool.effect,
        )
        draft.emit(run.id, opened)


def review(draft: Draft) -> None:
    """Close the approvals that have expired, and those whose tool a deploy has changed or removed."""
    for run, call, asked in draft.live.open_approvals():
        tool = draft.tool_of(run, call)
        if tool is None or (tool.fingerprint, tool.effect) != (asked.fingerprint, asked.effect):
            note = f"The tool {asked.tool} has {'changed' if tool else 'been removed'} since this was asked."
            _refuse(draft, run, call, e.DecisionClosed(asked.id, "void", note=note), f"its approval is void. {note}")
        elif asked.expires_at_ms is not None and draft.is_past(asked.expires_at_ms):
            _refuse(draft, run, call, e.DecisionClosed(asked.id, "expired"), "nobody approved it in time.")


def answer(draft: Draft, run: Run, call: Call, asked: e.DecisionOpened, order: Decide) -> None:
    if order.answer not in ("approve", "deny"):
        raise Refusal(400, "invalid_answer", "An approval takes the `answer` `approve` or `deny`.")
    if order.answer == "deny":
        closed = e.DecisionClosed(asked.id, "denied", "deny", order.user, order.key_id, order.note)
        _refuse(draft, run, call, closed, f"a person denied it. {order.note}".strip())
        return
    if order.scope != "call" and order.scope not in asked.scopes:
        allowed = ", ".join(("call", *asked.scopes))
        raise Refusal(400, "invalid_scope", f"The tool's rule allows only these values of `scope`: {allowed}.")
    if asked.second_person and _person(order.user) in ("", _person(asked.user)):
        raise Refusal(
            403, "second_person_required", "This needs a second person: give a `user` other than the one who asked."
        )
    draft.emit(
        run.id, e.DecisionClosed(asked.id, "approved", "approve", order.user, order.key_id, order.note, order.scope)
    )


def _person(user: str | None) -> str:
    return unicodedata.normalize("NFKC", user or "").strip().casefold()


def _refuse(draft: Draft, run: Run, call: Call, closed: e.DecisionClosed, why: str) -> None:
    asked = call.approval
    draft.emit(run.id, closed)
    if asked:
        result = raw(f"This call was not made: {why}")
        draft.emit(run.id, e.ToolFinished(call.id, e.Outcome.DENIED, result, asked.tool, asked.arguments, asked.effect))


def _grant_for(draft: Draft, run: Run, tool: ToolSpec, asking: Asking) -> Grant | None:
    """A wider grant counts only where the rule, asked about this very call, still allows that scope."""
    for grant in draft.state.grants:
        given = grant.decision
        reaches = grant.run == run.id if grant.run else run.window is None
        if (
            reaches
            and ("run" if grant.run else "session") in asking.scopes
            and (given.tool, given.fingerprint, given.effect) == (tool.schema.name, tool.fingerprint, tool.effect)
            and (given.second_person or not asking.second_person)
        ):
            return grant
    return None
