"""A session's state is the fold of its chain. The fold knows no agent and no loop, so the chain alone is enough."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

from roost.errors import BrokenInvariant
from roost.kernel import events as e
from roost.kernel import loop
from roost.kernel.chain import Event
from roost.kernel.lifecycle import ENDINGS, IllegalTransition, Status, Trigger, transition
from roost.kernel.specs import Message
from roost.kernel.state import Call, Doubt, Grant, Live, Run, Session
from roost.kernel.window import KINDS, Window

CRASH = "crash"
_UNSURE_KEPT = 20


def fold(events: Iterable[Event], state: Session | None = None) -> Session:
    """The state after these events. `state`, the one before them, is left as it is."""
    state = state.fork() if state else Session()
    for event in events:
        apply(state, event, e.decode(event))
    return state


def apply(state: Session, event: Event, body: e.Body) -> None:
    if event.seq != state.version + 1:
        raise BrokenInvariant(f"event {event.seq} does not follow version {state.version}; run `roost verify`")
    if live := state.live:
        # The time before a resumption is time that nobody owned the run.
        if live.ticking and type(body) is not e.RunResumed:
            live.active_ms += max(0, event.at_ms - live.ticked_ms)
        live.ticked_ms = event.at_ms
    if handler := _HANDLERS.get(type(body)):
        handler(state, event, body)
    if event.kind in KINDS:
        window = state.window if in_session_window(event) else _run(state, event).window
        if window:
            window.see(event.seq, event.run, body)
    state.version, state.head = event.seq, event.hash
    if not state.live and not state.window.held:
        state.idle_at = event.seq


def in_session_window(event: Event) -> bool:
    return "." not in event.run or event.kind == e.DoubtSettled.kind


def _live(state: Session, event: Event) -> Live:
    if state.live is None:
        raise IllegalTransition(f"event {event.seq} ({event.kind}) is for run {event.run}, and no run is live")
    return state.live


def _run(state: Session, event: Event) -> Run:
    for run in _live(state, event).runs:
        if run.id == event.run:
            return run
    raise IllegalTransition(f"event {event.seq} ({event.kind}) is for run {event.run}, which is not live")


def _call(state: Session, event: Event, call_id: str) -> tuple[Run, Call]:
    run = _run(state, event)
    call = run.call(call_id)
    if call is None or call.outcome is not None:
        raise BrokenInvariant(f"event {event.seq} ({event.kind}) is for call {call_id}, which is not open")
    run.adopted = True
    return run, call


def _calls(event: Event, calls: tuple[e.ToolCall, ...], parent: str = "", cut_off: bool = False) -> list[Call]:
    # A provider's ids may be missing or repeat. The asking event's hash and the index cannot.
    return [
        Call(f"{event.seq}.{index}", call, sha256(event.hash + b"%d" % index).hexdigest()[:32], parent, cut_off)
        for index, call in enumerate(calls)
    ]


def _created(state: Session, _: Event, body: e.SessionCreated) -> None:
    state.tenant, state.agent, state.user = body.tenant, body.agent, body.user


def _configured(state: Session, event: Event, body: e.AgentConfigured) -> None:
    state.revisions = state.revisions | {body.agent: body.revision}
    if state.live:
        run = state.live.runs[-1]
        run.instructions, run.fallback = None, 0
        (run.window or state.window).context_changed(event.seq)


def _rendered(state: Session, event: Event, body: e.InstructionsRendered) -> None:
    run = _run(state, event)
    run.instructions = state.instructions if body.text is None else body.text
    if body.text is not None and run.window is None:
        state.instructions = body.text
        state.window.context_changed(event.seq)


def _read(state: Session, event: Event, _: e.MessagesRead) -> None:
    run = _run(state, event)
    run.entries += tuple(loop.Steered(message.text) for message in state.window.unread if message.source > 0)
    run.intent = run.intent or e.LoopPrompted()


def _started(state: Session, event: Event, body: e.RunStarted) -> None:
    held = state.window.held
    if state.live or not held or held[0][1] != event.run:
        raise IllegalTransition(f"run {event.run} is not the next to start")
    message = held[0][2]
    run = Run(event.run, transition(Status.QUEUED, Trigger.STARTED), message.content)
    state.live = Live(message, [run], body.lease, event.at_ms)


def _sub_started(state: Session, event: Event, body: e.SubRunStarted) -> None:
    live = _live(state, event)
    parent = live.runs[-1]
    if call := parent.call(body.call):
        call.child, parent.adopted = event.run, True
    window = Window()
    window.append(Message(event.seq, "user", body.task))
    status = transition(Status.QUEUED, Trigger.STARTED)
    path = (*parent.agents, body.agent)
    live.runs.append(Run(event.run, status, body.task, window, path, body.call, live.spent, live.active_ms))


def _waiting(state: Session, event: Event, _: e.RunWaiting) -> None:
    for run in _live(state, event).runs:
        run.status = transition(run.status, Trigger.ASKED)


def _handed_over(state: Session, event: Event, _: e.RunHandedOver) -> None:
    _live(state, event).handed_over = True


def _resumed(state: Session, event: Event, body: e.RunResumed) -> None:
    live = _live(state, event)
    live.lease, live.handed_over = body.lease, False
    for run in live.runs:
        if body.after == "waiting":
            run.status = transition(run.status, Trigger.RESUMED)
        _ask_rules_again(run)


def _ask_rules_again(run: Run) -> None:
    """What a rule allowed holds only until the world, or the rule's code, may have changed."""
    for call in run.calls:
        if call.cleared and not call.attempts and not call.outcome:
            call.cleared, call.arguments, call.approved_by = False, None, None


def _stopping(state: Session, event: Event, body: e.RunStopping) -> None:
    _live(state, event).stopping = body


def _finished(state: Session, event: Event, body: e.RunFinished) -> None:
    live, run = _live(state, event), _run(state, event)
    run.status = transition(run.status, ENDINGS[body.status])
    if run is not live.runs[-1] or run.calls or run.request:
        raise BrokenInvariant(f"run {run.id} cannot end with work that has no result")
    live.runs.pop()
    if state.grants:
        state.grants = tuple(grant for grant in state.grants if grant.run != run.id)
    if not live.runs:
        state.live = None


def _prompted(state: Session, event: Event, body: e.LoopPrompted) -> None:
    run = _run(state, event)
    run.entries += (loop.Prompted(body.text, body.note),)
    run.intent = body


def _requested(state: Session, event: Event, body: e.ModelRequested) -> None:
    live, run = _live(state, event), _run(state, event)
    run.status = transition(run.status, Trigger.PROMPTED)
    run.request, run.request_seq = body, event.seq
    live.spent = live.spent.plus(1, body.tokens, body.cost_usd)


def _settle(
    state: Session, event: Event, end: e.ModelReplied | e.ContextCompacted | e.ModelFailed
) -> tuple[Run, e.ModelRequested]:
    live, run = _live(state, event), _run(state, event)
    if (request := run.request) is None or run.request_seq != end.cause:
        raise BrokenInvariant(f"event {event.seq} ends model call {end.cause}, which is not in flight")
    live.spent = live.spent.plus(*e.settlement(request, end))
    run.request = None
    return run, request


def _replied(state: Session, event: Event, body: e.ModelReplied) -> None:
    run, request = _settle(state, event, body)
    run.reply, run.intent, run.attempt = body, None, 1
    run.overflowed = run.compacted = False
    run.entries += (loop.Replied(body.text, tuple(loop.Call(call.name, call.arguments) for call in body.calls)),)
    if not body.usage.estimated:
        (run.window or state.window).measured = (body.usage.input_tokens, request.size)
    if body.calls:
        run.status = transition(run.status, Trigger.CALLED)
        run.calls, run.adopted, run.note = _calls(event, body.calls, cut_off=body.finish == "length"), False, ""
        live = _live(state, event)
        live.spent = live.spent.plus(tool_calls=len(body.calls))


def _model_failed(state: Session, event: Event, body: e.ModelFailed) -> None:
    run, request = _settle(state, event, body)
    run.retry_at_ms = event.at_ms + body.delay_ms
    match body.then:
        case "retry" if body.reason.code != CRASH:
            run.attempt += 1
        case "fallback":
            run.attempt, run.halvings, run.fallback = 1, 0, run.fallback + 1
            (run.window or state.window).measured = None
        case "compact" if request.compact_keep:
            run.attempt, run.halvings = 1, run.halvings + 1
        case "compact":
            run.attempt, run.overflow, run.overflowed = 1, request.size, True
        case "skip":
            run.attempt, run.halvings, run.compacted = 1, 0, True


def _compacted(state: Session, event: Event, body: e.ContextCompacted) -> None:
    run, _ = _settle(state, event, body)
    run.attempt, run.overflow, run.halvings, run.compacted = 1, 0, 0, True


def _tools_requested(state: Session, event: Event, body: e.ToolsRequested) -> None:
    live, run = _live(state, event), _run(state, event)
    run.status = transition(run.status, Trigger.CALLED)
    run.calls = run.calls + _calls(event, body.calls, body.parent)
    run.adopted, run.note = True, run.note if body.parent else body.note
    live.spent = live.spent.plus(tool_calls=len(body.calls))


def _cleared(state: Session, event: Event, body: e.ToolCleared) -> None:
    _, call = _call(state, event, body.call)
    call.cleared, call.arguments, call.approved_by = True, body.arguments, body.approved_by


def _tool_started(state: Session, event: Event, body: e.ToolStarted) -> None:
    _, call = _call(state, event, body.call)
    call.started, call.started_ms, call.in_flight = body, event.at_ms, not body.program
    call.attempts, call.arguments, call.key = body.attempt, body.arguments, body.key


def _withdrawn(state: Session, event: Event, body: e.ToolWithdrawn) -> None:
    _, call = _call(state, event, body.call)
    call.in_flight = False
    if not call.unknowns:
        call.started = None


def _unknown(state: Session, event: Event, body: e.ToolUnknown) -> None:
    run, call = _call(state, event, body.call)
    call.in_flight, call.retry_at_ms = False, body.retry_at_ms or 0
    call.unknowns += 1
    call.failures += body.error != CRASH
    if body.doubt and call.started:
        message, parent = _live(state, event).message, run.call(call.parent)
        program = parent.asked.name if parent else ""
        call.doubt = call.id
        state.doubts.append(
            Doubt(
                call.started,
                run.id,
                run.agents,
                program,
                message.metadata,
                message.key_id,
                call.approved_by,
                body.error,
            )
        )


def _repeated(state: Session, event: Event, body: e.ToolRepeated) -> None:
    _, call = _call(state, event, body.call)
    call.doubt, call.key = body.doubt, body.key


def _opened(state: Session, event: Event, body: e.DecisionOpened) -> None:
    if doubt := state.doubt(body.call):
        doubt.decision = body
    else:
        _, call = _call(state, event, body.call)
        call.approval, call.arguments = body, body.arguments


def _closed(state: Session, event: Event, body: e.DecisionClosed) -> None:
    for doubt in state.doubts:
        if doubt.decision and doubt.decision.id == body.id:
            doubt.decision, doubt.denied = None, body if body.status == "did_not_happen" else None
            return
    run = _run(state, event)
    for call in run.calls:
        if call.approval and call.approval.id == body.id:
            if body.status != "approved":
                call.approval = None
                return
            call.granted, call.approved_by = True, body.user or body.key_id or None
            if body.scope != "call":
                # A sub-agent inherits no grant, and its own end with it.
                for_session = body.scope == "session" and run.window is None
                state.grants += (Grant(call.approval, None if for_session else run.id, call.approved_by),)
            return
    raise BrokenInvariant(f"event {event.seq} closes decision {body.id}, which is not open")


def _settled(state: Session, _: Event, body: e.DoubtSettled) -> None:
    state.doubts = [doubt for doubt in state.doubts if doubt.started.call != body.call]


def _tool_finished(state: Session, event: Event, body: e.ToolFinished) -> None:
    run, call = _call(state, event, body.call)
    call.outcome, call.result, call.in_flight = body.outcome, body.result, False
    if call.started and call.started.effect is not e.Effect.READ:
        _ask_rules_again(run)
        if body.outcome is e.Outcome.DONE:
            state.unsure = tuple(other for other in state.unsure if other.key != call.key)
        elif call.unknowns and not call.doubt:
            state.unsure = (*state.unsure, call.started)[-_UNSURE_KEPT:]
    if all(other.outcome for other in run.calls):
        run.entries += (loop.Observed(tuple(_result(c) for c in run.calls if not c.parent), run.note),)
        run.calls = []


def _result(call: Call) -> loop.Result:
    asked = loop.Call(call.asked.name, call.asked.arguments)
    return loop.Result(asked, call.outcome is e.Outcome.DONE, call.result, call.outcome is e.Outcome.DENIED)


_HANDLERS: dict[type[e.Body], Callable[[Session, Event, Any], None]] = {
    e.SessionCreated: _created,
    e.AgentConfigured: _configured,
    e.InstructionsRendered: _rendered,
    e.MessagesRead: _read,
    e.RunStarted: _started,
    e.SubRunStarted: _sub_started,
    e.RunWaiting: _waiting,
    e.RunHandedOver: _handed_over,
    e.RunResumed: _resumed,
    e.RunStopping: _stopping,
    e.RunFinished: _finished,
    e.LoopPrompted: _prompted,
    e.ModelRequested: _requested,
    e.ModelReplied: _replied,
    e.ModelFailed: _model_failed,
    e.ContextCompacted: _compacted,
    e.ToolsRequested: _tools_requested,
    e.ToolCleared: _cleared,
    e.ToolStarted: _tool_started,
    e.ToolWithdrawn: _withdrawn,
    e.ToolUnknown: _unknown,
    e.ToolRepeated: _repeated,
    e.DecisionOpened: _opened,
    e.DecisionClosed: _closed,
    e.DoubtSettled: _settled,
    e.ToolFinished: _tool_finished,
}
