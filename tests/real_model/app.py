"""One agent for each wire format, and one with a long memory."""

from roost import Agent, App, Model, tool

FORMATS = ("openai", "openai-responses", "anthropic")


@tool(effect="read")
async def get_payment(payment_id: str) -> dict:
    """Look up a payment"""
    return {"payment_id": payment_id, "status": "held"}


def model(wire_format, max_output_tokens=128):
    return Model(f"{wire_format}:smollm2", settings={"temperature": 0}, max_output_tokens=max_output_tokens)


app = App(
    *(Agent(name=wire_format, model=model(wire_format), tools=[get_payment]) for wire_format in FORMATS),
    # The server's window is not known, so this one learns of it from the server's refusal.
    Agent(name="overflowing", model=model("openai", 24)),
    Agent(name="compacting", model=model("openai", 24), context_tokens=1200),
)
