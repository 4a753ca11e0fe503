"""Tool calls, from asked to started: reads run together, and each effect runs alone and in its turn."""

from hashlib import sha256

from msgspec import Raw

from roost.errors import ToolError
from roost.kernel import claims, outcomes, spending, tasks
from roost.kernel import events as e
from roost.kernel.draft import Draft
from roost.kernel.inputs import ApplyRule, ProgramCalled, RunProgram, RunTool
from roost.kernel.specs import ToolKind, ToolSpec
from roost.kernel.state import Call, Run
from roost.kernel.values import excerpt, parse

START_SLACK_MS = 2000
"""How long an effect's starting commit may take. Its recorded time-out allows for this much."""

_CUT_OFF = "This call was not made, because the reply was cut off at its length limit. Ask again, more briefly."
_CHANGED = "This call was not made: the tool has changed since it was approved, so the approval is void."


def request_calls(draft: Draft, run: Run, request: e.ToolsRequested) -> None:
    if spending.allows_calls(draft, len(request.calls)):
        draft.emit(run.id, request)


def program_called(draft: Draft, result: ProgramCalled) -> None:
    if found := draft.open_call(result.call):
        request_calls(draft, found[0], e.ToolsRequested(result.calls, result.call))


def act(draft: Draft, run: Run, parent: str = "") -> None:
    """Take the calls of the batch, or of the program `parent`, as far as they can go now."""
    if not run.adopted and not spending.allows_calls(draft, 0):
        return
    calls = [call for call in run.calls if call.parent == parent and call.outcome is None]
    turn = calls[:1]
    if _is_read(draft, run, calls[0]):
        turn = calls[: next((i for i, call in enumerate(calls) if not _is_read(draft, run, call)), len(calls))]
    for call in turn:
        if tool := _admit(draft, run, call):
            _start(draft, run, call, tool)
    if any(call.awaits_approval for call in turn):
        # A person is needed anyway, so they are shown all that needs them at once.
        for call in calls[len(turn) :]:
            if (tool := draft.tool_of(run, call)) and tool.has_rule:
                _admit(draft, run, call)


def is_blocked(run: Run, parent: str = "") -> bool:
    """Whether the call whose turn it is waits on a person, or on a doubt."""
    for call in run.calls:
        if call.parent == parent and call.outcome is None:
            return call.awaits_approval or call.doubt is not None or is_blocked(run, call.id)
    return False


def _is_read(draft: Draft, run: Run, call: Call) -> bool:
    if call.started and (call.started.program or call.started.effect is not e.Effect.READ):
        return False
    tool = draft.tool_of(run, call)
    return not call.doubt and (tool is None or (tool.kind is ToolKind.FUNCTION and tool.effect is e.Effect.READ))


def _admit(draft: Draft, run: Run, call: Call) -> ToolSpec | None:
    """The call's tool, if nothing stands between the call and its next attempt. Else do what is due."""
    if call.doubt or call.awaits_approval or tasks.rule(call) in draft.running:
        return None
    if tasks.attempt(call) in draft.running:
        return None
    if call.in_flight:
        outcomes.lost(draft, run, call)
        return None
    if any(child.parent == call.id and child.outcome is None for child in run.calls):
        act(draft, run, call.id)
        return None
    tool = draft.tool_of(run, call)
    if call.started:
        return tool if outcomes.may_run_again(draft, run, call, tool) else None
    if call.cut_off:
        draft.finish_call(run, call, e.Outcome.FAILED, _CUT_OFF)
    elif tool is None or not draft.live.message.tools:
        draft.finish_call(run, call, e.Outcome.FAILED, _no_such_tool(draft, run, call))
    elif call.approval and (call.approval.fingerprint, call.approval.effect) != (tool.fingerprint, tool.effect):
        draft.finish_call(run, call, e.Outcome.DENIED, _CHANGED)
    else:
        return tool if _is_allowed(draft, run, call, tool) else None
    return None


def _no_such_tool(draft: Draft, run: Run, call: Call) -> str:
    agent = draft.agent_at(run.agents)
    names = ", ".join(agent.tools) if agent and draft.live.message.tools and not call.parent else ""
    return f"There is no tool named {excerpt(call.asked.name, 100)!r}." + (f" The tools are: {names}." if names else "")


def _is_allowed(draft: Draft, run: Run, call: Call, tool: ToolSpec) -> bool:
    arguments = _validated(draft, run, call, tool)
    if arguments is None:
        return False
    for doubt in draft.state.doubts:
        first = doubt.started
        if _repeats(tool, arguments, first):
            draft.emit(run.id, e.ToolRepeated(call.id, first.call, first.tool, arguments, first.key, doubt.decision))
            return False
    if tool.has_rule and not call.granted and not call.cleared:
        draft.command(ApplyRule(tasks.rule(call), call.id, draft.subject(run, call, arguments)))
        return False
    return True


def _repeats(tool: ToolSpec, arguments: Raw, earlier: e.ToolStarted) -> bool:
    return earlier.tool == tool.schema.name and tool.comparable(earlier.arguments) == tool.comparable(arguments)


def _validated(draft: Draft, run: Run, call: Call, tool: ToolSpec) -> Raw | None:
    if call.arguments is not None:
        return call.arguments
    if call.id not in draft.validated:
        try:
            draft.validated[call.id] = tool.validate(call.asked.arguments)
        except ToolError as error:
            draft.finish_call(run, call, e.Outcome.FAILED, str(error))
            return None
    return draft.validated[call.id]


def _start(draft: Draft, run: Run, call: Call, tool: ToolSpec) -> None:
    arguments = _validated(draft, run, call, tool)
    if arguments is None:
        return
    if tool.kind is ToolKind.AGENT:
        started = e.SubRunStarted(run.id, call.id, call.asked.name, parse(arguments)["task"])
        draft.emit(f"{run.id}.{draft.state.version + 1}", started)
    elif tool.kind is ToolKind.PROGRAM:
        _run_program(draft, run, call, tool, arguments)
    else:
        _run_function(draft, run, call, tool, arguments)


def _run_function(draft: Draft, run: Run, call: Call, tool: ToolSpec, arguments: Raw) -> None:
    effect = outcomes.stricter(call.started.effect, tool.effect) if call.started else tool.effect
    start_by_ms = None if effect is e.Effect.READ else draft.now_ms + START_SLACK_MS
    timeout_at_ms = (start_by_ms or draft.now_ms) + tool.timeout_ms
    stop_at_ms = draft.moment.stop_at_ms
    if start_by_ms and stop_at_ms is not None and timeout_at_ms > stop_at_ms:
        draft.wants_handover = True
        return
    key, business_key = call.key, call.started.business_key if call.started else None
    if start_by_ms and not call.started:
        key = next((earlier.key for earlier in draft.state.unsure if _repeats(tool, arguments, earlier)), key)
        try:
            business_key = tool.business_key(arguments)
        except ToolError as error:
            draft.finish_call(run, call, e.Outcome.FAILED, str(error))
            return
        if business_key is not None:
            if not claims.claim(draft, run, call, tool, arguments, business_key):
                return
            key = sha256("\0".join((draft.state.tenant, call.asked.name, business_key)).encode()).hexdigest()[:32]
    attempt, name = call.attempts + 1, call.asked.name
    draft.emit(
        run.id,
        e.ToolStarted(call.id, name, arguments, effect, key, tool.fingerprint, timeout_at_ms, attempt, business_key),
    )
    draft.command(RunTool(tasks.attempt(call), call.id, attempt, draft.subject(run, call, arguments), start_by_ms))


def _run_program(draft: Draft, run: Run, call: Call, tool: ToolSpec, arguments: Raw) -> None:
    if not call.started:
        name, timeout_at_ms = call.asked.name, draft.now_ms + tool.timeout_ms
        started = e.ToolStarted(
            call.id, name, arguments, tool.effect, call.key, tool.fingerprint, timeout_at_ms, program=True
        )
        draft.emit(run.id, started)
    results = tuple((c.asked, c.outcome, c.result) for c in run.calls if c.parent == call.id and c.outcome)
    subject = draft.subject(run, call, arguments)
    draft.command(RunProgram(tasks.attempt(call), call.id, call.attempts, subject, call.started_ms, results))
