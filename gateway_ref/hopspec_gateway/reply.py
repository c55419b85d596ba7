"""What a carrier hands back: a status, headers, and a body that is read as it arrives."""

from collections.abc import Callable, Iterable, Mapping

from multidict import CIMultiDict

from hopspec_gateway.errors import UpstreamFailure
from hopspec_wire.jsontext import Json, dumps, loads

MAX_HELD_BYTES = 128 << 20  # For one event, and for a reply that is not streamed.
MAX_PREAMBLE_BYTES = 1 << 20  # For the blanks, comments and notices that come before a reply.

Headers = CIMultiDict[str]
GivenHeaders = Mapping[str, str] | Iterable[tuple[str, str]]


class Reply:
    def __init__(self, status: int, headers: GivenHeaders) -> None:
        self.status = status
        self.headers: Headers = CIMultiDict(headers)

    @staticmethod
    def of_bytes(body: bytes, status: int = 200, headers: GivenHeaders = ()) -> "Reply":
        return _Ready(status, headers, body)

    @staticmethod
    def of_json(value: Json, status: int = 200, headers: GivenHeaders = ()) -> "Reply":
        reply = _Ready(status, headers, dumps(value))
        reply.headers["Content-Type"] = "application/json"
        return reply

    @property
    def exhausted(self) -> bool:
        """Whether it is known, without waiting, that nothing more will come."""
        return False

    async def read(self) -> bytes:
        """The next bytes, or none at the end. Raises UpstreamFailure if the reply is cut or stalls."""
        raise NotImplementedError

    async def read_past(self, passed_on: Callable[[bytes], bool]) -> bytes:
        """Like `read`, but `passed_on` may be shown chunks first, and those that it takes are not returned.

        It is called straight from the event loop. Waking a task for each delta would cost half as much again.
        """
        return await self.read()

    async def close(self) -> None:
        """Let go of the upstream. It may be called twice."""

    async def first(self) -> bytes:
        """The body's start, up to a byte that shows what it is."""
        start = bytearray()
        while (chunk := await self.read()).isspace():
            start += chunk
            if len(start) > MAX_PREAMBLE_BYTES:
                raise not_a_reply()
        return bytes(start) + chunk

    async def whole(self, start: bytes = b"") -> bytes:
        chunks, size = [start], len(start)
        while not self.exhausted and (chunk := await self.read()):
            chunks.append(chunk)
            check_held(size := size + len(chunk))
        return b"".join(chunks)


class _Ready(Reply):
    def __init__(self, status: int, headers: GivenHeaders, body: bytes) -> None:
        super().__init__(status, headers)
        self._body = body

    async def read(self) -> bytes:
        body, self._body = self._body, b""
        return body


def parse_object(text: bytes) -> Json | None:
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def check_held(size: int) -> None:
    if size > MAX_HELD_BYTES:
        message = f"The upstream sent an event or a reply of more than {MAX_HELD_BYTES >> 20} MiB."
        raise UpstreamFailure("upstream_reply_too_large", message)


def cut_short() -> UpstreamFailure:
    return UpstreamFailure("upstream_disconnected", "The upstream stopped before its reply was complete.")


def not_a_reply() -> UpstreamFailure:
    return UpstreamFailure(
        "upstream_invalid_reply", "The upstream answered 200 with neither JSON nor events."
    )
