"""Business keys: one effect for one tenant, tool and key, whichever session asks."""

from hashlib import sha256

from msgspec import Raw

from roost.kernel import events as e
from roost.kernel.draft import Draft
from roost.kernel.inputs import Claim
from roost.kernel.specs import ToolSpec
from roost.kernel.state import Call, Run
from roost.kernel.values import comparable, raw


def claim(draft: Draft, run: Run, call: Call, tool: ToolSpec, arguments: Raw, business_key: str) -> bool:
    """Claim the key in the commit that starts the call. If it is known to be held, end the call instead.

    The claim is made without looking: if the store refuses it, the step is taken again with the holder known.
    """
    slot = (call.asked.name, business_key)
    if slot in draft.claims:
        draft.wake_at(draft.now_ms)  # A commit changes a key once, so this waits for the next.
        return False
    holder = draft.moment.claims.get(slot)
    if holder is None:
        draft.claims[slot] = Claim(_digest(tool, arguments), "running")
        return True
    outcome, result = e.Outcome.FAILED, holder.result
    if holder.arguments_hash != _digest(tool, arguments):
        result = raw(f"Refused: a call for {business_key!r} has already been made with other arguments.")
    elif holder.status == "running":
        result = raw(f"Refused: another call for {business_key!r} is under way, or its outcome is in doubt.")
    else:
        outcome = e.Outcome.DONE
    draft.emit(run.id, e.ToolFinished(call.id, outcome, result, call.asked.name, arguments, tool.effect))
    return False


def conclude(draft: Draft, tool: ToolSpec | None, started: e.ToolStarted, outcome: e.Outcome, result: Raw) -> None:
    """A success keeps the key for good, and a known failure frees it."""
    if started.business_key is not None:
        done = Claim(_digest(tool, started.arguments), "done", result) if outcome is e.Outcome.DONE else None
        draft.claims[started.tool, started.business_key] = done


def _digest(tool: ToolSpec | None, arguments: Raw) -> str:
    return sha256(tool.comparable(arguments) if tool else comparable(arguments)).hexdigest()[:32]
