"""Server-sent events: framing that is right for any split of the bytes.

Lines end in LF, CRLF or CR, and a blank line ends a frame. Nothing is decoded to text here, so a
character split between two reads cannot be damaged.
"""

import re

import msgspec

from hopspec_wire.jsontext import Json, dumps, loads

BOM = b"\xef\xbb\xbf"
DONE = b"[DONE]"
_FRAME = re.compile(rb".*?(?>\r\n|\r|\n){2}|.+", re.DOTALL)


class Frame(msgspec.Struct, gc=False):
    """One block of lines. `data` is None when it has no data line, as in a comment."""

    raw: bytes
    data: bytes | None = None
    event: bytes | None = None
    id: bytes | None = None
    retry: bytes | None = None

    def json(self) -> Json | None:
        """The data if it is a JSON object, else None."""
        try:
            value = loads(self.data) if self.data else None
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


class Framer:
    """Cuts a byte stream after its last whole frame, without looking inside the frames."""

    __slots__ = ("held",)

    def __init__(self) -> None:
        self.held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The whole frames that `chunk` completes, as one block. The rest stays in `held`."""
        held = self.held
        if not held and chunk.endswith((b"\n\n", b"\n\r\n")):
            return chunk
        start = max(len(held) - 2, 0)
        held += chunk
        # LF CR at the very end is most of a CRLF blank line: its last byte is waited for.
        pair = max(held.rfind(b"\n\n", start), held.rfind(b"\r\r", start), held.rfind(b"\n\r", start, -1))
        if pair < 0:
            return b""
        end = pair + (3 if held[pair + 1 : pair + 3] == b"\r\n" else 2)
        block = bytes(held[:end])
        del held[:end]
        return block


class Decoder:
    """Turns chunks into frames. The frames' `raw` bytes add up to exactly what was fed."""

    __slots__ = ("_first", "_framer")

    def __init__(self) -> None:
        self._framer = Framer()
        self._first = True

    @property
    def held(self) -> int:
        """The size of the unfinished frame, for callers that set a limit."""
        return len(self._framer.held)

    def feed(self, chunk: bytes) -> list[Frame]:
        return self._parse(split(self._framer.feed(chunk)))

    def finish(self) -> Frame | None:
        """What is left at the end of the stream. Clients drop it unless `is_closed(frame.raw)`."""
        rest, self._framer = bytes(self._framer.held), Framer()
        return self._parse([rest])[0] if rest else None

    def _parse(self, raws: list[bytes]) -> list[Frame]:
        frames = [parse(raw) for raw in raws]
        if self._first and frames:
            self._first = False
            frames[0] = parse(raws[0].removeprefix(BOM))
            frames[0].raw = raws[0]
        return frames


def is_closed(raw: bytes) -> bool:
    """Whether the bytes end in a blank line."""
    return raw.endswith((b"\n\n", b"\n\r\n", b"\r\r", b"\r\r\n", b"\n\r"))


def split(block: bytes) -> list[bytes]:
    """The frames in `block`, each with its blank line. An unfinished one may come last."""
    blank = b"\n\n"
    if b"\r" in block:
        if not block.count(b"\r") == block.count(b"\r\n") == block.count(b"\n"):
            return _FRAME.findall(block)  # Mixed line ends.
        blank = b"\r\n\r\n"
    *whole, rest = block.split(blank)
    frames = [raw + blank for raw in whole]
    if rest:
        frames.append(rest)
    return frames


def parse(raw: bytes) -> Frame:
    frame = Frame(raw)
    data = []
    for line in raw.splitlines():  # On bytes this splits at LF, CRLF and CR, and at nothing else.
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif name == b"event":
            frame.event = value.removeprefix(b" ")
        elif name == b"id":
            frame.id = value.removeprefix(b" ")
        elif name == b"retry":
            frame.retry = value.removeprefix(b" ")
    if data:
        frame.data = b"\n".join(data)
    return frame


def frames(stream: bytes) -> list[Frame]:
    """Every frame of a finished stream, an unclosed last one included."""
    decoder = Decoder()
    found = decoder.feed(stream)
    last = decoder.finish()
    return [*found, last] if last else found


def events(stream: bytes) -> list[Json]:
    """The JSON objects that a finished stream carries."""
    return [event for frame in frames(stream) if (event := frame.json()) is not None]


def encode(event: Json) -> bytes:
    """An event framed as OpenAI and Anthropic frame it: named after its `type`."""
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), dumps(event))
