"""Lines up the conversation that a caller brings with the one that the model sees, so that each line is stored once."""

from msgspec import Struct

from roost.kernel.events import Line
from roost.kernel.specs import Message
from roost.kernel.window import Window


class Edit(Struct, frozen=True):
    """Drop the messages from position `rewind` on, but for the first `keep` at that position, then add `lines`."""

    rewind: int | None = None
    keep: int = 0
    lines: tuple[Line, ...] = ()


def align(window: Window, history: tuple[Line, ...]) -> Edit:
    """The least change that makes the window agree with `history`.

    Turns are matched by what the user said. Either side may lack the start: callers trim, and we compact.
    """
    queued = [Message(seq, "user", held.content, source=seq) for seq, _, held in window.held]
    messages = [*window.messages, *window.unread, *queued]
    ours = [i for i, message in enumerate(messages) if message.role == "user" and message.source > 0]
    theirs = [i for i, line in enumerate(history) if line.role == "user"]
    if not messages:
        return Edit(lines=history)
    if not theirs or (not ours and window.compacted):
        return Edit()
    said, brought = [messages[i].text.strip() for i in ours], [history[i].content.strip() for i in theirs]
    starts = [(0, 0), *((i, 0) for i in range(len(said) - 1, 0, -1))]
    if window.compacted:
        starts += [(0, j) for j in range(len(brought) - 1, 0, -1)]
    length, (i, j) = max(((_common(said, i, brought, j), (i, j)) for i, j in starts), key=lambda match: match[0])
    if not length:
        return Edit(rewind=0, lines=history)
    ours, theirs = [*ours[i:], len(messages)], [*theirs[j:], len(history)]
    for turn in range(length):
        last, answers = messages[ours[turn + 1] - 1], history[theirs[turn] + 1 : theirs[turn + 1]]
        answered = last.role == "assistant" and not last.calls
        if answered and answers and not _is_same_answer(last.text, answers[-1].content):
            # The turn's calls and results stay: they happened, whatever the caller makes of the answer.
            return _cut(messages, ours[turn + 1] - 1, history[theirs[turn] + 1 :])
    return _cut(messages, ours[length], history[theirs[length] :])


def _is_same_answer(ours: str, theirs: str) -> bool:
    """A stream also carries what was said between calls, and a typed answer reaches the caller as plain JSON."""
    if ours.strip() in theirs:
        return True
    ours, theirs = "".join(ours.split()), "".join(theirs.split())
    return theirs.startswith(("{", "[")) and theirs.endswith(("}", "]")) and (theirs in ours or ours in theirs)


def _common(said: list[str], i: int, brought: list[str], j: int) -> int:
    length = 0
    while i + length < len(said) and j + length < len(brought) and said[i + length] == brought[j + length]:
        length += 1
    return length


def _cut(messages: list[Message], index: int, lines: tuple[Line, ...]) -> Edit:
    if index == len(messages):
        return Edit(lines=lines)
    seq = messages[index].seq
    return Edit(seq, sum(message.seq == seq for message in messages[:index]), lines)
