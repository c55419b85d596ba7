"""Requests over plain HTTP, in any of the three protocols."""

import asyncio

from aiohttp import HttpVersion11, web

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call, DirectSink
from hopspec_gateway.errors import Refusal
from hopspec_gateway.exchange import Exchange, refuse_unread
from hopspec_gateway.gateway import Gateway
from hopspec_gateway.protocols.base import Meter
from hopspec_gateway.reply import Headers
from hopspec_wire import codings

SILENT_CLIENT_SECONDS = 60  # Between two pieces of a request's body.


class HttpSink(DirectSink):
    def __init__(self, request: web.BaseRequest, protocol: type[Meter]) -> None:
        self._request = request
        self._protocol = protocol
        self._transport: asyncio.Transport | None = None  # Set once a chunked reply has begun.
        self.response: web.StreamResponse

    async def whole(self, status: int, headers: Headers, body: bytes) -> None:
        if status >= 400 and (shaped := self._protocol.error_body(status, body)) is not body:
            body, headers["Content-Type"] = shaped, "application/json"
        self.response = web.Response(status=status, headers=headers, body=body)

    async def begin(self, status: int, headers: Headers) -> None:
        headers.setdefault("X-Accel-Buffering", "no")  # Or an nginx in front would hold the events back.
        self.response = web.StreamResponse(status=status, headers=headers)
        await self.response.prepare(self._request)
        if self._request.version == HttpVersion11:
            self._transport = self._request.transport

    async def write(self, frames: bytes) -> None:
        await self.response.write(frames)

    @property
    def ready(self) -> bool:
        transport = self._transport
        return not (transport is None or transport.is_closing() or transport.get_write_buffer_size())

    def put(self, frames: bytes) -> None:
        if self._transport and frames:  # An empty chunk would end the reply.
            self._transport.write(b"%x\r\n%b\r\n" % (len(frames), frames))

    async def end(self, frames: bytes) -> None:
        await self.response.write_eof(frames)


async def serve(
    gateway: Gateway, request: web.BaseRequest, endpoint: str, sink: HttpSink, protocol: type[Meter]
) -> None:
    key = gateway.admission.identify(request.headers)  # Before the body: a stranger costs no memory.
    try:
        body = Body(await _read(request, gateway.config.max_body_bytes))
        call = Call(protocol, endpoint, key, body, request.headers, request.rel_url.raw_query_string)
    except Refusal as refusal:
        await refuse_unread(gateway, key, endpoint, sink, refusal)
    else:
        await Exchange(gateway, call, sink).run()


def too_large(limit: int) -> Refusal:
    return Refusal(413, "request_too_large", f"The request is larger than the limit of {limit} bytes.")


async def _read(request: web.BaseRequest, limit: int) -> bytes:
    if (request.content_length or 0) > limit:
        raise too_large(limit)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    content = request.content
    chunks = [content.read_nowait()]
    size = len(chunks[0])
    while size <= limit and not content.at_eof():
        try:
            async with asyncio.timeout(SILENT_CLIENT_SECONDS):
                chunks.append(await content.readany())
        except TimeoutError:
            raise Refusal(408, "request_timeout", "The request's body stopped arriving.") from None
        size += len(chunks[-1])
    if size > limit:
        raise too_large(limit)
    body, coding = b"".join(chunks), request.headers.get("Content-Encoding")
    try:
        return codings.decompress(body, coding, limit) if coding else body
    except codings.TooLarge:
        raise too_large(limit) from None
    except codings.CodingError as error:
        status = 415 if isinstance(error, codings.UnknownCoding) else 400
        raise Refusal(
            status, "invalid_content_encoding", f"The request cannot be decoded: {error}."
        ) from None
