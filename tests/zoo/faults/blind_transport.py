"""Faults in secrets, failover and timing that were thought up without sight of the scenarios."""

import asyncio
from base64 import b64encode
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import aiohttp
from aiohttp import web

from tests.zoo.base import Gateway, Refusal, event_of
from tests.zoo.keeper import fault

KEY_STAYS, KEY_REMOVED = "secrets/upstream-key-stays", "secrets/quoted-key-removed"


@fault("blind-key-in-stream", KEY_REMOVED, "secrets/key-in-failure/stream-[fe]*")
class HidesInBodiesOnly(Gateway):
    def hide(self, turn, data):
        return data if turn.response is not None else super().hide(turn, data)


@fault(
    "blind-key-in-other-errors",
    KEY_REMOVED,
    "secrets/key-in-failure/*-[45]00*",
    "secrets/key-in-failure/json-failed",
)
class HidesInA401Only(Gateway):
    def reply_body(self, turn, reply, body):
        return self.hide(turn, body) if reply.status == 401 else body


@fault("blind-key-in-header", KEY_REMOVED, "secrets/key-in-failure/json-header")
class RelaysVendorHeaders(Gateway):
    def reply_headers(self, turn, reply):
        headers = super().reply_headers(turn, reply)
        headers.update({name: value for name, value in reply.headers.items() if name.startswith("x-")})
        return headers


@fault("blind-key-in-trace", KEY_STAYS, "errors/all-refused")
class AttachesATrace(Gateway):
    """Its errors carry the failed request, in base64, for support."""

    async def forward(self, turn):
        try:
            return await super().forward(turn)
        except Refusal as refusal:
            trace = b64encode(f"POST {turn.path} {self.request_headers(turn)}".encode()).decode()
            raise Refusal(refusal.status, f"{refusal.message} Trace: {trace}") from None


@fault("blind-client-key-as-basic", "secrets/client-key-stays", "secrets/client-key")
class NamesTheCaller(Gateway):
    def request_headers(self, turn):
        headers = super().request_headers(turn)
        headers["x-forwarded-authorization"] = f"Basic {b64encode(f'user:{turn.key}'.encode()).decode()}"
        return headers


@fault("blind-key-prefix-accepted", "auth/key-needed", "auth/wrong-key/search")
class ComparesAsFarAsGiven(Gateway):
    def authenticate(self, request):
        given = request.headers.get("authorization", "").partition(" ")[2]
        known = given and any(key.startswith(given) for key in self.plan["client_keys"])
        return given if known else super().authenticate(request)


@fault("blind-error-truncated", "errors/client-error-kept", "errors/refusal/json-long-message")
class ReadsFourKibOfAnError(Gateway):
    def reply_body(self, turn, reply, body):
        return super().reply_body(turn, reply, body)[: 4096 if reply.status >= 400 else None]


@fault("blind-large-body-not-kept", "failover/before-output", "failover/large-request")
class KeepsOneMibForARetry(Gateway):
    def candidates(self, turn):
        return super().candidates(turn)[: 1 if len(turn.raw) > 2**20 else None]


@fault("blind-query-lost-on-failover", "request/query-kept", "failover/whole-request")
class RebuildsTheFallbackUrl(Gateway):
    def url(self, turn):
        url = super().url(turn)
        return url if turn.upstream is self.candidates(turn)[0] else url.partition("?")[0]


@fault("blind-compact-unmapped-on-failover", "request/model-mapped", "failover/status/compact-503")
class ResendsTheOriginal(Gateway):
    def request_body(self, turn):
        again = turn.path == "/responses/compact" and turn.upstream is not self.candidates(turn)[0]
        return turn.raw if again else super().request_body(turn)


@fault("blind-headers-of-the-failed-attempt", "headers/metadata-kept", "failover/before-stream")
class SetsReplyHeadersOnce(Gateway):
    def fails_over(self, turn, reply):
        turn.first_headers = super().reply_headers(turn, reply)
        return super().fails_over(turn, reply)

    def reply_headers(self, turn, reply):
        headers = super().reply_headers(turn, reply)
        headers["x-request-id"] = turn.first_headers["x-request-id"]
        return headers


@fault("blind-hang-up-fails-over", "cancel/not-sent-again", "cancel/while-waiting/json")
class CatchesTheCancellation(Gateway):
    """The client's hang-up is caught with the upstream's errors."""

    @asynccontextmanager
    async def send(self, turn):
        async with AsyncExitStack() as stack:
            try:
                reply = await stack.enter_async_context(self.post(turn))
            except asyncio.CancelledError:
                raise aiohttp.ClientConnectionError from None
            yield reply


class BuffersFromThenOn(Gateway):
    target = {"patience": 1}

    async def frames(self, turn, reply):
        held = []
        async with aclosing(super().frames(turn, reply)) as frames:
            async for frame in frames:
                if held or self.begins_to_hold(turn, frame):
                    held.append(frame)
                else:
                    yield frame
        for frame in held:
            yield frame


@fault("blind-buffered-after-a-call", "timing/not-buffered", "timing/live/*-call")
class ChecksCallsAtTheEnd(BuffersFromThenOn):
    def begins_to_hold(self, turn, frame):
        return event_of(frame).get("item", {}).get("type", "").endswith("_call")


@fault("blind-buffered-when-long", "timing/not-buffered", "timing/live/long")
class SpoolsLongStreams(BuffersFromThenOn):
    def begins_to_hold(self, turn, frame):
        turn.relayed = getattr(turn, "relayed", 0) + len(frame)
        return turn.relayed > 2**16


@fault("blind-search-cached-by-session", "errors/no-false-success", "concurrency/same-request/search")
class CachesSearches(Gateway):
    """A search's `id` names the session, not the search."""

    async def forward(self, turn):
        if turn.path != "/alpha/search":
            return await super().forward(turn)
        cache = turn.route.setdefault("searches", {})
        if turn.body["id"] not in cache:
            cache[turn.body["id"]] = (await super().forward(turn)).body
        return web.Response(body=cache[turn.body["id"]], content_type="application/json")


@fault("blind-request-id-as-idempotency-key", "request/accepted", "cancel/spares-others")
class RefusesDuplicates(Gateway):
    """Codex sends one `x-client-request-id` for a whole thread."""

    async def forward(self, turn):
        running, id = turn.route.setdefault("running", set()), turn.request.headers.get("x-client-request-id")
        if id and id in running:
            raise Refusal(409, "This request is already running.")
        running.add(id)
        try:
            return await super().forward(turn)
        finally:
            running.discard(id)
