from roost import Agent, App, Model, tool


@tool(effect="read")
async def get_payment(payment_id: str) -> dict:
    """Look up a payment"""
    return {"payment_id": payment_id, "status": "held"}


model = Model("openai:smollm2", settings={"temperature": 0}, max_output_tokens=128)
app = App(Agent(name="payments", model=model, tools=[get_payment]))
