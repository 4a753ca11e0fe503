"""Short ways to talk through the official client."""

from itertools import cycle


def turns(*texts):
    return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]


async def ask(client, messages, session=None, *, model="payments", stream=False, headers=None, **fields):
    """The answer's text."""
    headers = ({"Roost-Session": session} if session else {}) | (headers or {})
    create = client.chat.completions.create
    answer = await create(model=model, messages=messages, stream=stream, extra_headers=headers, **fields)
    if stream:
        return "".join([chunk.choices[0].delta.content or "" async for chunk in answer])
    return answer.choices[0].message.content
