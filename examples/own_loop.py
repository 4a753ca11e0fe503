"""A loop of your own: the model drafts unseen, criticises its draft, and only then answers.

Run it with `python examples/own_loop.py`, on a scripted model.
"""

import asyncio

from roost import Agent, App, Runtime
from roost.loops import CallModel, CallTools, Finish, Move, Prompted, Record, Replied
from roost.testing import ScriptedModel


class Reflect:
    def next(self, record: Record) -> Move:
        notes = [entry.note for entry in record.entries if isinstance(entry, Prompted)]
        last = record.entries[-1] if record.entries else None
        if not isinstance(last, Replied):
            return CallModel(quiet="answer" not in notes)
        if last.calls:
            return CallTools(last.calls)
        if "critique" not in notes:
            return CallModel("List the faults of that draft.", tools=False, quiet=True, note="critique")
        if "answer" not in notes:
            return CallModel("Now give the answer, without those faults.", tools=False, note="answer")
        return Finish()


app = App(Agent("writer", "openai:gpt-5-mini", "Write to customers.", loop=Reflect()))


async def main() -> None:
    model = ScriptedModel("It is late.", "It has no apology.", "We are sorry that it is late.")
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("Tell them about the delay.")
        print(f"{run.output} ({run.usage.steps} model calls)")


if __name__ == "__main__":
    asyncio.run(main())
