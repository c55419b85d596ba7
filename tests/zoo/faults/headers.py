import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from tests.zoo.base import CREDENTIALS, Gateway, Refusal, end_to_end
from tests.zoo.keeper import fault

ENCODING_TRUE = "headers/encoding-true"


def dropping_upward(unwanted, promise="transparent"):
    class Dropping(Gateway):
        profile = promise

        def request_headers(self, turn):
            headers = super().request_headers(turn)
            return CIMultiDict((name, value) for name, value in headers.items() if not unwanted(name.lower()))

    return Dropping


def passing(*, up=(), down=()):
    class Passing(Gateway):
        def request_headers(self, turn):
            headers = super().request_headers(turn)
            headers.update((name, turn.request.headers[name]) for name in up if name in turn.request.headers)
            return headers

        def reply_headers(self, turn, reply):
            headers = super().reply_headers(turn, reply)
            headers.update((name, reply.headers[name]) for name in down if name in reply.headers)
            return headers

    return Passing


fault("cache-session-header-dropped", "headers/session-kept", "headers/session")(
    dropping_upward(lambda name: "_" in name)
)
fault("hdr-lite-flag-mismatch", "headers/session-kept", "headers/lite-flag")(
    dropping_upward(lambda name: name.startswith("x-openai-internal"))
)
fault("hdr-codex-identity-dropped", "headers/identity-kept", "headers/codex-identity")(
    dropping_upward(lambda name: name.startswith("x-codex-"))
)
fault("hdr-originator-dropped", "headers/identity-kept", "headers/codex-identity")(
    dropping_upward(lambda name: name == "originator", "semantic")
)
fault("hdr-turn-state-not-returned", "headers/turn-state-kept", "headers/turn-state")(
    dropping_upward(lambda name: name == "x-codex-turn-state", "semantic")
)
fault("hdr-hop-by-hop-forwarded", "headers/hop-by-hop-removed", "headers/hop-by-hop")(
    passing(up=["proxy-authorization"])
)
fault("hdr-connection-names-ignored", "headers/hop-by-hop-removed", "headers/hop-by-hop")(
    passing(down=["x-one-hop"])
)
fault("hdr-cookies-cross", "headers/cookies-stay", "headers/cookies")(passing(up=["cookie"]))
fault("hdr-set-cookie-relayed", "headers/cookies-stay", "headers/cookies")(passing(down=["set-cookie"]))
fault("hdr-host-forwarded", "headers/host-replaced", "headers/session")(passing(up=["host"]))
fault("hdr-model-revealed", "headers/model-not-revealed", "headers/openai-model")(
    passing(down=["openai-model"])
)
fault("hdr-client-key-leaked", "secrets/client-key-stays", "secrets/client-key")(passing(up=["x-api-key"]))
fault("hdr-redirect-relayed", "secrets/address-stays", "secrets/redirect")(passing(down=["location"]))
fault("hdr-stale-request-encoding", ENCODING_TRUE, "headers/compressed-request")(
    passing(up=["content-encoding"])
)
fault("hdr-stale-content-encoding", ENCODING_TRUE, "headers/compressed-stream", "headers/compressed-json")(
    passing(down=["content-encoding"])
)


@fault("hdr-stale-content-length", ENCODING_TRUE, "headers/compressed-json")
class KeepsTheCompressedLength(Gateway):
    """Its server sends no more than the declared length."""

    def reply_body(self, turn, reply, body):
        return body[: reply.content_length]


@fault("hdr-cookie-jar-shared", "headers/cookies-stay", "headers/cookies")
class KeepsCookies(Gateway):
    def new_session(self):
        return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))


@fault("hdr-response-metadata-dropped", "headers/metadata-kept", "headers/reply-metadata")
class KeepsTheContentType(Gateway):
    def reply_headers(self, turn, reply):
        return CIMultiDict({"content-type": reply.headers["content-type"]})


@fault("hdr-zstd-body-unread", "headers/compressed-request", "headers/compressed-request")
class ParsesWhatCame(Gateway):
    async def read(self, request):
        return b"\x28\xb5\x2f\xfd" if "content-encoding" in request.headers else await request.read()


@fault("hdr-encoding-not-offered", "headers/encoding-accepted", "headers/no-coding-offered")
class OffersGzipForItself(Gateway):
    """Its HTTP client adds `Accept-Encoding`, and the reply is copied as it comes."""

    async def relay(self, turn, reply):
        headers = end_to_end(reply.headers, CREDENTIALS)
        return web.Response(status=reply.status, headers=headers, body=await reply.read())

    def post(self, turn):
        return super().post(turn, auto_decompress=False)


@fault("hdr-upstream-key-in-error", "secrets/upstream-key-stays", "secrets/key-in-error")
class RelaysErrorsAsTheyAre(Gateway):
    def reply_body(self, turn, reply, body):
        return body


@fault(
    "hdr-upstream-address-leaked", "secrets/address-stays", "errors/outage/*-no-answer", "errors/all-refused"
)
class NamesTheUpstream(Gateway):
    async def forward(self, turn):
        try:
            return await super().forward(turn)
        except Refusal as refusal:
            raise Refusal(refusal.status, f"POST {self.url(turn)} failed.") from None
