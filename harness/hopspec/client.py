"""The client's side of an exchange: one HTTP request, and everything that came back, as it came."""

import asyncio
import io
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, Literal

import aiohttp
from yarl import URL

from hopspec.patience import patiently
from hopspec.results import Leg, Message
from hopspec.text import one_line, shorten
from hopspec_wire import codings, sse
from hopspec_wire.events import TERMINAL
from hopspec_wire.items import text_of
from hopspec_wire.jsontext import Json, loads

Headers = list[tuple[str, str]]
End = Literal["open", "complete", "cut", "unreachable", "undecodable", "too-large", "timeout", "hung-up"]
MAX_REPLY = 256 * 2**20


def header(headers: Sequence[tuple[str, str]], name: str) -> str | None:
    """A header's value. Repeated lines are joined, as RFC 9110 allows."""
    values = [value for key, value in headers if key.lower() == name]
    return ", ".join(values) if values else None


def new_session(**options: Any) -> aiohttp.ClientSession:
    """A session that adds nothing, decodes nothing and remembers nothing."""
    return aiohttp.ClientSession(
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        timeout=aiohttp.ClientTimeout(),
        max_field_size=2**16,
        **options,
    )


class Call:
    """A request in flight, then its record. Without a `session` it has a connection of its own."""

    def __init__(
        self,
        method: str,
        url: str,
        headers: Headers,
        body: bytes,
        *,
        patience: float,
        session: aiohttp.ClientSession | None = None,
        coding: str | None = None,
        chunked: bool = False,
        limit: int = MAX_REPLY,
    ) -> None:
        self.method, self.url, self.request_body, self.patience = method, url, body, patience
        self.request_headers = [*headers, ("content-encoding", coding)] if coding else headers
        self.status = 0  # Until the head arrives.
        self.headers: Headers = []
        self.events: list[Json] = []
        self.times: list[float] = []  # When each event arrived.
        self.end: End = "open"
        self.trouble = ""  # The transport's words, when the end is not `complete`.
        self.started_at = time.monotonic()
        self.head_at = self.ended_at = float("inf")
        self._received = bytearray()
        self._limit = limit
        self._changed = asyncio.Event()
        self._reading = asyncio.Event()
        self._reading.set()
        payload = codings.compress(body, coding) if coding else body
        self._task = asyncio.create_task(self._run(session, payload, chunked))

    @property
    def body(self) -> bytes:
        """The reply's body so far, its content coding removed."""
        return bytes(self._received)

    @property
    def json(self) -> Json:
        """The body if it is a JSON object, else an empty one."""
        with suppress(ValueError):
            if isinstance(value := loads(self.body), dict):
                return value
        return {}

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def terminal(self) -> Json | None:
        """The stream's first terminal event."""
        return next((event for event in self.events if str(event.get("type")) in TERMINAL), None)

    @property
    def response(self) -> Json:
        """The final response object, streamed or not; empty if there is none."""
        found = (self.terminal or {}).get("response") if self.events else self.json if self.ok else None
        return found if isinstance(found, dict) else {}

    @property
    def completed(self) -> bool:
        """Whether a client would take this for a success."""
        if self.events:
            return self.ok and (self.terminal or {}).get("type") == "response.completed"
        return self.response.get("status") in (None, "completed") and bool(self.response)

    @property
    def error(self) -> Json:
        """The error object, from an HTTP error, `response.failed` or an `error` event; empty if none."""
        found = self.response.get("error") or self.json.get("error")
        for event in () if found else self.of_type("error")[:1]:
            found = event.get("error", event)
        return found if isinstance(found, dict) else {}

    def header(self, name: str) -> str | None:
        return header(self.headers, name.lower())

    def of_type(self, kind: str) -> list[Json]:
        return [event for event in self.events if event.get("type") == kind]

    def items(self, kind: str | None = None) -> list[Json]:
        """The output items as Codex takes them: from `output_item.done` when the reply is a stream."""
        done = [event.get("item") for event in self.of_type("response.output_item.done")]
        output = done if self.events else self.response.get("output")
        found = [item for item in output if isinstance(item, dict)] if isinstance(output, list) else []
        return [item for item in found if kind in (None, item.get("type"))]

    @property
    def text(self) -> str:
        return "".join(text_of(item.get("content")) for item in self.items("message"))

    def summary(self) -> str:
        """What the client got, in a few words for a message."""
        if not self.status:
            return f"no answer ({self.trouble or self.end})"
        ending = "" if self.end == "complete" else f" ({self.trouble or self.end})"
        if self.events:
            last = one_line(str(self.events[-1].get("type")))
            return f"HTTP {self.status} and {len(self.events)} events, the last `{last}`{ending}"
        return f"HTTP {self.status}{ending}: {one_line(self.body) or 'an empty body'}"

    async def until(self, wanted: str | int | Callable[[], object], seconds: float | None = None) -> bool:
        """Wait for an event type, a number of events, or a condition. False if it did not come."""

        def holds() -> object:
            if callable(wanted):
                return wanted()
            return len(self.events) >= wanted if isinstance(wanted, int) else self.of_type(wanted)

        with suppress(TimeoutError):
            async with patiently(seconds or self.patience):
                while not holds() and self.end == "open":
                    self._changed.clear()
                    await self._changed.wait()
        return bool(holds())

    async def finish(self, seconds: float | None = None) -> None:
        """Wait for the end of the reply, and give up on one that does not come."""
        before = 0
        while not await self.until(lambda: self.end != "open", seconds):
            if not self._is_catching_up(before):
                await self._stop("timeout", f"still open after {time.monotonic() - self.started_at:.0f} s")
            before = len(self._received)
        await asyncio.wait([self._task])

    def _is_catching_up(self, before: int) -> bool:
        """Whether the reply earns another wait. It had `before` bytes when the last one began."""
        return False

    async def hang_up(self) -> None:
        await self._stop("hung-up", "")

    def pause(self) -> None:
        """Stop reading, as a slow client does."""
        self._reading.clear()

    def resume(self) -> None:
        self._reading.set()

    def leg(self, peer: str = "client") -> Leg:
        request = Message(
            f"{self.method} {URL(self.url).path_qs}", self.request_headers, shorten(self.request_body)
        )
        end = "" if self.end == "complete" else f"{self.end}: {self.trouble}".removesuffix(": ")
        start = f"HTTP {self.status}" if self.status else "no answer"
        return Leg(peer, request, Message(start, self.headers, shorten(self.body), end))

    async def _stop(self, end: End, trouble: str) -> None:
        self._ended(end, trouble)
        self._task.cancel()
        await asyncio.wait([self._task])

    def _ended(self, end: End, trouble: str = "") -> None:
        if self.end == "open":
            self.end, self.trouble, self.ended_at = end, one_line(trouble), time.monotonic()
            self._changed.set()

    async def _run(self, session: aiohttp.ClientSession | None, payload: bytes, chunked: bool) -> None:
        try:
            async with AsyncExitStack() as stack:
                request = (session or await stack.enter_async_context(new_session())).request(
                    self.method,
                    URL(self.url, encoded=True),
                    headers=self.request_headers,
                    data=io.BytesIO(payload) if payload else None,
                    chunked=chunked or None,
                    allow_redirects=False,
                )
                await self._read(await stack.enter_async_context(request))
        except codings.TooLarge:
            self._ended("too-large", f"more than {self._limit} bytes")
        except codings.CodingError as error:
            self._ended("undecodable", str(error))
        except aiohttp.ClientConnectorError as error:
            self._ended("unreachable", str(error).replace(" ssl:default", ""))
        except aiohttp.ClientPayloadError:
            self._ended("cut", "the connection closed before the body ended")
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            self._ended("cut", str(error) or type(error).__name__)

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        self.status, self.head_at = response.status, time.monotonic()
        self.headers = [
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers
        ]
        self._changed.set()
        decompressor = codings.Decompressor(self.header("content-encoding"), self._limit)
        decoder = sse.Decoder()
        while await self._reading.wait() and (chunk := await response.content.readany()):
            self._received += (plain := decompressor.feed(chunk))
            if len(self._received) > self._limit:
                raise codings.TooLarge
            self._take(decoder.feed(plain))
        if (last := decoder.finish()) and sse.is_closed(last.raw):
            self._take([last])
        self._ended(
            *(("complete", "") if decompressor.finished else ("cut", "the compressed body is cut short"))
        )

    def _take(self, frames: list[sse.Frame]) -> None:
        events = [event for frame in frames if (event := frame.json()) is not None]
        self.events += events
        self.times += [time.monotonic()] * len(events)
        self._changed.set()
