"""Server-sent events, split from bytes that arrive in any pieces."""


class EventSplitter:
    """Gives each event as its name and its data. Raises `OverflowError` for one of more than `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data = bytearray()

    def feed(self, piece: bytes) -> list[tuple[bytes, bytes]]:
        if self._after_cr:
            piece = piece.removeprefix(b"\n")
        self._after_cr = piece.endswith(b"\r")
        lines = piece.splitlines()  # Bytes split at CR and LF alone, where text would split at U+2028 too.
        rest = lines.pop() if lines and not piece.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        events = []
        for line in lines:
            field, _, value = line.partition(b":")
            if field in (b"data", b"error"):
                self._data += value.removeprefix(b" ") + b"\n"
                if field == b"error":  # llama.cpp's own field.
                    self._name = field
            elif field == b"event":
                self._name = value.strip()
            elif line.startswith(b"{"):  # A gateway's error, written with no regard for the stream.
                events.append((b"", line))
            elif not line:
                if data := bytes(self._data).strip():
                    events.append((self._name, data))
                self._name = b""
                self._data.clear()
        if len(self._line) + len(self._data) > self._max_bytes:
            raise OverflowError
        return events

    def end(self) -> list[tuple[bytes, bytes]]:
        """The last event, from a server that left out the blank line after it."""
        return self.feed(b"\r\r")
