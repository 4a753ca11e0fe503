"""Lines, split from bytes that arrive in any pieces and in any encoding that an editor saves."""

import codecs
import json
from collections.abc import AsyncGenerator, AsyncIterable

from roost.errors import RoostError

MAX_LINE_BYTES = 256 * 2**20


async def split_lines(pieces: AsyncIterable[bytes], *, unended: bool = False) -> AsyncGenerator[bytes, None]:
    """Each line without its LF, CRLF or CR. A last line that has no end is left out, unless `unended`."""
    begun, after_cr = bytearray(), False
    async for piece in pieces:
        if not piece:
            continue
        fresh, after_cr = piece.removeprefix(b"\n") if after_cr else piece, piece.endswith(b"\r")
        for part in fresh.splitlines(keepends=True):  # Bytes split at CR and LF alone, never at U+2028.
            begun += part.rstrip(b"\r\n")
            if len(begun) > MAX_LINE_BYTES:
                raise RoostError("line_too_long", f"A line is over {MAX_LINE_BYTES >> 20} MiB, which no event is.")
            if part.endswith((b"\n", b"\r")):
                yield bytes(begun)
                begun.clear()
    if unended and begun:
        yield bytes(begun)


async def as_utf8(pieces: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    """UTF-16 and UTF-32 become UTF-8. What cannot be decoded becomes bytes that no event holds."""
    start, rest = b"", aiter(pieces)
    async for piece in rest:
        if len(start := start + piece) >= 4:
            break
    if (encoding := json.detect_encoding(start)).startswith("utf-8"):
        yield start
        async for piece in rest:
            yield piece
        return
    decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
    yield decoder.decode(start).encode()
    async for piece in rest:
        yield decoder.decode(piece).encode()
    yield decoder.decode(b"", final=True).encode()
