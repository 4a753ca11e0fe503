"""ReAct: the model is called, its calls are made, and so on until it answers without any."""

from roost.kernel.loop import CallModel, CallTools, Finish, Move, Record, Replied


class ReAct:
    def next(self, record: Record) -> Move:
        last = record.entries[-1] if record.entries else None
        if not isinstance(last, Replied):
            return CallModel()
        return CallTools(last.calls) if last.calls else Finish()
