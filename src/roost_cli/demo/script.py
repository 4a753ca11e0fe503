"""The demo's stand-in for a model: a few rules that read the request alone, so any worker gives the same reply."""

import json
import re
from decimal import Decimal
from typing import Any

from roost.kernel.events import ToolCall
from roost.testing import call
from roost_cli.demo import QUESTION

Message = dict[str, Any]
Result = dict[str, Any] | str
"""What a tool returned, or the text that says why it did not."""

_MARK = "[Scripted demo]"
_HELP = (
    f'I am a script, and I know only about payments P-1041 to P-1043. Ask "{QUESTION}", then say "Release it". '
    "For a real model, start `roost dev --model openai:gpt-5-mini`."
)
_PAYMENT = re.compile(r"\bP[- ]?(\d{1,12})\b", re.IGNORECASE)
_RELEASE = re.compile(r"\b(release|unblock)\b", re.IGNORECASE)
_NO_ORDER = re.compile(
    r"\b(not|never|don['\u2019]?t|why|who|when|how|what|did|should)\b[^.?!]*\b(release|unblock)", re.I
)
_FOLLOW_UP = re.compile(r"\b(status|held|released|payee|screen|payment|why)\b", re.IGNORECASE)


def reply(request: dict[str, Any]) -> str | ToolCall:
    move = _next_move(request["messages"])
    return f"{_MARK} {move}" if isinstance(move, str) else move


def _next_move(messages: list[Message]) -> str | ToolCall:
    said = [message["content"] for message in messages if message["role"] == "user"] or [""]
    numbers = [number for text in said for number in _PAYMENT.findall(text)[:1]]
    if not numbers or not any(pattern.search(said[-1]) for pattern in (_PAYMENT, _RELEASE, _FOLLOW_UP)):
        return _HELP
    payment_id, results = f"P-{numbers[-1]}", _results_of_this_turn(messages)
    payment = results.get("get_payment")
    if payment is None:
        return call("get_payment", payment_id=payment_id)
    if isinstance(payment, str):
        return f"I could not look up {payment_id}. {payment}"
    if payment["status"] != "held":
        return f"{_describe(payment)} is not held: it is already {payment['status']}."
    if _RELEASE.search(said[-1]) and not _NO_ORDER.search(said[-1]):
        return _release(payment, results.get("release_payment"))
    return _explain(payment, results.get("screen_payee"))


def _explain(payment: dict[str, Any], screening: Result | None) -> str | ToolCall:
    if screening is None:
        return call("screen_payee", payee=payment["payee"])
    held = f"{_describe(payment)} is held because {payment['held_because']}."
    if isinstance(screening, str):
        return f"{held} I could not screen the payee. {screening}"
    if screening["result"] == "match":
        return f"{held} Screening confirms the match with {screening['closest_entry']}, so it must stay held."
    return (
        f"{held} I screened the payee, and it is clear: the listed company is {screening['closest_entry']}. "
        'Say "Release it", and I will ask a second person to approve.'
    )


def _release(payment: dict[str, Any], outcome: Result | None) -> str | ToolCall:
    if outcome is None:
        return call("release_payment", payment_id=payment["id"])
    if isinstance(outcome, str):
        return f"I did not release {payment['id']}. {outcome}"
    return f"{_describe(outcome)} is released, approved by {outcome.get('approved_by', 'a second person')}."


def _describe(payment: dict[str, Any]) -> str:
    return f"Payment {payment['id']} ({payment['currency']} {Decimal(payment['amount']):,} to {payment['payee']})"


def _results_of_this_turn(messages: list[Message]) -> dict[str, Result]:
    tools: dict[str, str] = {}
    results: dict[str, Result] = {}
    for message in messages:
        tools |= {asked["id"]: asked["function"]["name"] for asked in message.get("tool_calls") or ()}
        if message["role"] == "user":
            results.clear()
        elif message["role"] == "tool":
            text = message["content"]
            results[tools[message["tool_call_id"]]] = json.loads(text) if text.startswith("{") else text
    return results
