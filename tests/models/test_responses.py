import pytest

from roost.kernel.events import ToolCall, Usage
from roost.kernel.specs import Reply
from tests.models.provider import HELLO, rendered, sse, turn

PREFIX = "openai-responses"
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
OUTPUT = [
    REASONING,
    {"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"type": "output_text", "text": "Paying."}]},
    {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "pay", "arguments": '{"a":"x"}'},
]
USAGE = {"input_tokens": 50, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 9}}
WHOLE = {"status": "completed", "error": None, "output": OUTPUT, "usage": USAGE}


def streamed(output):
    return sse(
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        {"type": "response.reasoning_summary_text.delta", "delta": "Thinking"},
        *({"type": "response.output_text.delta", "delta": piece} for piece in ("Pay", "ing.")),
        *({"type": "response.output_item.done", "item": item} for item in OUTPUT),
        {"type": "response.completed", "response": WHOLE | {"output": output}},
    )


@pytest.mark.parametrize("body", [WHOLE, streamed(OUTPUT), streamed([])], ids=["whole", "streamed", "bare end"])
async def test_encrypted_reasoning_and_the_phase_go_back_in_order(provider, body):
    reply = await provider.reply_to(body, prefix=PREFIX)
    assert (reply.text, reply.calls) == ("Paying.", (ToolCall("pay", '{"a":"x"}', "call_1"),))
    assert reply.usage == Usage(50, 7, 30, 9)
    assert rendered(PREFIX, [HELLO, *turn(reply)])["input"][1:] == [
        REASONING,
        {"type": "message", "role": "assistant", "content": "Paying.", "phase": "commentary"},
        {"type": "function_call", "call_id": "call_1", "name": "pay", "arguments": '{"a":"x"}'},
        {"type": "function_call_output", "call_id": "call_1", "output": "done"},
    ]


def test_a_request_stores_nothing_and_leaves_optional_arguments_optional():
    request = rendered(PREFIX, [HELLO], {"store": False}, max_output_tokens=3)
    assert (request["store"], request["include"]) == (False, ["reasoning.encrypted_content"])
    assert (request["instructions"], request["max_output_tokens"]) == ("Be brief.", 16)
    assert request["tools"][0]["strict"] is False


@pytest.mark.parametrize("output", [[REASONING], [REASONING | {"encrypted_content": None}, OUTPUT[1]]])
async def test_reasoning_that_led_to_nothing_or_is_only_an_id_is_not_sent_back(provider, output):
    reply = await provider.reply_to(WHOLE | {"output": output}, prefix=PREFIX)
    assert "rs_1" not in str(rendered(PREFIX, [HELLO, *turn(reply)]))


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, Reply(finish="length")),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, Reply(finish="refusal")),
        (
            {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]},
            Reply("No.", finish="refusal"),
        ),
    ],
)
async def test_incomplete_and_refused_responses_are_marked(provider, response, reply):
    assert await provider.reply_to({"output": []} | response, prefix=PREFIX) == reply


@pytest.mark.parametrize(
    ("cause", "code", "retryable"),
    [
        ("server_error", "model_unavailable", True),
        ("rate_limit_exceeded", "model_rate_limited", True),
        ("context_length_exceeded", "context_exceeded", False),
        ("invalid_prompt", "model_rejected", False),
    ],
)
async def test_a_failed_response_is_a_failure(provider, cause, code, retryable):
    failed = {"type": "response.failed", "response": {"status": "failed", "error": {"code": cause, "message": "No"}}}
    failure = await provider.reply_to(sse(failed), prefix=PREFIX)
    assert (failure.code, failure.retryable) == (code, retryable)
