import json

import pytest
from msgspec import Raw

from roost.kernel.events import Echo, ToolCall
from roost.kernel.specs import Reply
from tests.models.provider import HELLO, saying, turn

SCHEMA = Raw(b'{"type":"object","properties":{"n":{"type":"integer"}}}')
REPLY = Reply(calls=(ToolCall("pay", "{}", "toolu_1"),), echo=Echo("openai:m", Raw(b'{"message":{"reasoning":"r"}}')))


@pytest.mark.parametrize(
    ("prefix", "said", "gone", "instead"),
    [
        ("openai", "Unrecognized request argument: max_completion_tokens", "max_completion", '"max_tokens": 8192'),
        ("openai", "Unknown parameter: 'stream_options'", "stream_options", '"stream": true'),
        ("openai", "This response_format type is unavailable now", "response_format", "JSON Schema"),
        ("openai", "Tool call id was toolu_1 but must be a-z, A-Z, 0-9, with a length of 9.", "toolu_1", "call_id"),
        ("openai", "'messages.2': property 'reasoning' is unsupported", "reasoning", "tool_calls"),
        ("openai", "max_tokens is too large: 8192. It supports at most 4096 completion tokens", "8192", "4096"),
        ("openai", "maximum context length is 4096 tokens. You requested 8212 (8192 in the output)", "8192", "1024"),
        ("anthropic", "max_tokens: 8192 > 4096, which is the maximum allowed", "8192", "4096"),
        ("anthropic", "cache_control: Extra inputs are not permitted", '}], "cache_control', "cache_control"),
        ("anthropic", "This model does not support output format.", "output_config", "JSON Schema"),
        ("openai-responses", "Encrypted content is not supported with this model.", "include", '"store": false'),
    ],
)
async def test_a_field_refused_by_name_is_not_sent_again(provider, prefix, said, gone, instead):
    model = provider.model(prefix)
    provider.answer({"error": {"message": said}}, status=400)
    provider.answer(saying(prefix, "Hi"))
    failure, reply = [await provider.ask(model, [HELLO, *turn(REPLY)], tools=(), output_schema=SCHEMA) for _ in "12"]
    assert (failure.retryable, failure.retry_after_ms, failure.maybe_charged, reply.text) == (True, 0, False, "Hi")
    first, second = map(json.dumps, provider.bodies)
    assert gone in first
    assert gone not in second
    assert instead in second


async def test_a_refusal_that_adapting_did_not_cure_is_final(provider):
    model = provider.model()
    for _ in range(2):
        provider.answer({"error": "Unknown parameter: stream_options"}, status=400)
    assert [(await provider.ask(model)).retryable for _ in range(2)] == [True, False]


async def test_a_validation_error_that_repeats_the_request_teaches_only_what_it_names(provider):
    model = provider.model()
    echoed = {"max_completion_tokens": 8192, "stream_options": {}}
    provider.answer({"detail": [{"loc": ["body", "seed"], "msg": "Not permitted", "input": echoed}]}, status=422)
    assert not (await provider.ask(model)).retryable
    assert model.quirks == ()
