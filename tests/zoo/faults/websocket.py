"""Gateways that get the client's socket wrong: the handshake, the history, the messages and the limits."""

import asyncio
import json

from aiohttp import web

from tests.zoo.base import TERMINAL, Gateway, Refusal
from tests.zoo.keeper import fault
from tests.zoo.websocket_base import NOT_FOUND, Refused, SocketGateway


@fault("ws-upgrade-no-clean-fallback", "websocket/upgrade-or-426", "websocket/upgrade")
class KnowsNoUpgrade(Gateway):
    async def handle(self, request):
        return web.Response(status=404) if "upgrade" in request.headers else await super().handle(request)


@fault("ws-beta-header-required", "websocket/opens", "websocket/sdk")
class WantsTheBetaHeader(SocketGateway):
    def identify(self, request):
        if "openai-beta" not in request.headers:
            raise Refusal(400, "This is a beta feature.")
        return super().identify(request)


@fault("ws-handshake-unauthenticated", "auth/key-needed", "websocket/wrong-key")
class LetsAnybodyIn(SocketGateway):
    def identify(self, request):
        return request.headers.get("authorization")


@fault("ws-prewarm-forwarded-to-http", "websocket/warm-up-generates-nothing", "websocket/warm-up")
class PostsTheWarmUp(SocketGateway):
    def warm_up(self, turn):
        return self.over_http(turn)


@fault("ws-prewarm-flag-dropped", "websocket/warm-up-generates-nothing", "websocket/tool-loop/socket-*")
class DropsGenerate(SocketGateway):
    def message(self, turn, link):
        return {key: value for key, value in super().message(turn, link).items() if key != "generate"}


@fault("ws-prewarm-refused", "websocket/warm-up-answered", "websocket/warm-up")
class RefusesEmptyInput(SocketGateway):
    def warm_up(self, turn):
        raise Refused.of(400, "`input` must not be empty.")


@fault("ws-prewarm-context-lost", "websocket/history-kept", "websocket/warm-up-context")
class ForgetsTheWarmUp(SocketGateway):
    def remember(self, turn, response):
        super().remember(turn, response)
        if turn.warm_up:
            turn.client.histories[response["id"]] = []


@fault(
    "ws-continuation-context-lost",
    "websocket/history-kept",
    "websocket/tool-loop/http-*",
    "*/unknown-response",
)
class DropsTheId(SocketGateway):
    def recall(self, turn):
        return []


@fault(
    "ws-continuation-output-lost",
    "websocket/history-kept",
    "websocket/tool-loop/http-*",
    "websocket/sdk/http-*",
)
class RemembersOnlyInput(SocketGateway):
    def remember(self, turn, response):
        super().remember(turn, response | {"output": []})


@fault("ws-incremental-input-padded", "websocket/nothing-padded", "websocket/tool-loop/socket-*")
class AddsTheCallToItsResult(SocketGateway):
    def message(self, turn, link):
        answered = {item.get("call_id") for item in turn.new} - {None}
        calls = [item for item in turn.earlier or [] if item.get("call_id") in answered]
        message = super().message(turn, link)
        return message | {"input": calls + turn.new} if "previous_response_id" in message else message


@fault(
    "ws-history-outlives-compaction", "websocket/nothing-padded", "websocket/compaction", "*/earlier-response"
)
class AlwaysContinuesTheLatest(SocketGateway):
    def admit_turn(self, client, text):
        turn = super().admit_turn(client, text)
        if latest := list(client.histories)[-1:]:
            turn.body["previous_response_id"], turn.earlier = latest[0], client.histories[latest[0]]
        return turn


@fault("ws-history-kept-by-session", "websocket/history-kept", "websocket/two-threads")
class KeepsOneHistoryASession(SocketGateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.sessions = {}

    def remember(self, turn, response):
        self.sessions[turn.request.headers.get("session-id")] = turn.earlier + turn.new + response["output"]

    def recall(self, turn):
        return self.sessions[turn.request.headers.get("session-id")]

    def message(self, turn, link):
        return self.whole(turn)


@fault("ws-not-found-unnamed", "websocket/not-found-named", "websocket/unknown-response")
class HasItsOwnCode(SocketGateway):
    async def refuse(self, client, refused):
        if refused.error["code"] == NOT_FOUND:
            refused.error["code"] = "invalid_request"
        await super().refuse(client, refused)


@fault("ws-history-cross-key", "websocket/history-private", "websocket/other-key/unstored")
class SharesHistories(SocketGateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.histories = {}

    def admit_turn(self, client, text):
        client.histories = self.histories
        return super().admit_turn(client, text)


@fault("ws-previous-id-cross-key", "affinity/responses-owned", "websocket/other-key/stored")
class ChecksNoOwner(SocketGateway):
    def recall(self, turn):
        self.owners.clear()
        return super().recall(turn)


@fault("ws-first-model-sticks", "request/model-mapped", "websocket/second-model")
class KeepsTheFirstRoute(SocketGateway):
    def route_of(self, client, model):
        return client.turns[0].route if client.turns else super().route_of(client, model)


fault("ws-first-model-answers-any", "auth/no-other-model", "websocket/unknown-model")(KeepsTheFirstRoute)
fault("ws-first-model-billed", "ledger/one-record", "websocket/metered")(KeepsTheFirstRoute)


@fault("ws-later-turns-skip-limits", "websocket/each-turn-admitted", "websocket/unknown-model")
class AdmitsOnlyTheFirstTurn(SocketGateway):
    def route_of(self, client, model):
        if not client.turns:
            return super().route_of(client, model)
        first = client.turns[0].route
        return self.routes.get(model) or first | {"upstreams": [first["upstreams"][0] | {"model": model}]}


@fault("ws-error-closes-client", "websocket/stays-open", "websocket/next-turn", "websocket/not-json")
class ClosesAfterASetback(SocketGateway):
    async def deliver(self, turn, event):
        await super().deliver(turn, event)
        if event["type"] in ("response.failed", "response.incomplete"):
            await turn.client.socket.close()

    async def refuse(self, client, refused):
        await super().refuse(client, refused)
        await client.socket.close()


@fault("ws-error-hidden-by-close", "reply/delivered", "websocket/next-turn/failed")
class ClosesInPlaceOfAFailure(SocketGateway):
    async def deliver(self, turn, event):
        if event["type"] == "response.failed":
            await turn.client.socket.close(code=1011)
        await super().deliver(turn, event)


@fault("ws-one-turn-a-socket", "websocket/stays-open", "websocket/tool-loop")
class ClosesAfterEachTurn(SocketGateway):
    async def deliver(self, turn, event):
        await super().deliver(turn, event)
        if event["type"] in TERMINAL:
            await turn.client.socket.close()


@fault("ws-error-without-status", "websocket/error-has-status", "websocket/refusal/socket-client")
class SendsNoStatus(SocketGateway):
    async def refuse(self, client, refused):
        await client.socket.send_json({"type": "error", "error": refused.error})


@fault("ws-error-without-headers", "errors/retry-after-kept", "websocket/rate-limit")
class SendsNoHeaders(SocketGateway):
    async def refuse(self, client, refused):
        await super().refuse(client, Refused(refused.status, refused.error))

    async def refuse_http(self, turn, refused):
        return await super().refuse_http(turn, Refused(refused.status, refused.error))


@fault("ws-no-application-keepalive", "websocket/keep-alive", "websocket/keep-alive")
class OnlyPings(SocketGateway):
    target = {"patience": 2}

    async def beat(self, socket):
        await socket.ping()


@fault("ws-done-marker-relayed", "websocket/one-event-a-message", "websocket/sse-framing")
class RelaysTheDoneMarker(SocketGateway):
    async def take_turn(self, turn):
        await super().take_turn(turn)
        await turn.client.socket.send_str("[DONE]")


@fault("ws-binary-messages", "websocket/one-event-a-message", "websocket/live")
class SendsBytes(SocketGateway):
    async def deliver(self, turn, event):
        await turn.client.socket.send_bytes(json.dumps(event).encode())


@fault("ws-turn-buffered", "timing/not-buffered", "websocket/live/http-upstream")
class HoldsTheTurnBack(SocketGateway):
    target = {"patience": 2}

    async def answer(self, turn):
        for event in [event async for event in super().answer(turn)]:
            yield event


@fault("ws-unknown-events-dropped", "reply/events-kept", "websocket/unknown-parts")
class KnowsItsEvents(SocketGateway):
    async def answer(self, turn):
        async for event in super().answer(turn):
            if "future" not in event["type"]:
                yield event


@fault("ws-default-message-limit", "websocket/large-messages", "websocket/large")
class HasTheDefaultLimit(SocketGateway):
    max_message = 4 * 2**20


@fault("ws-metadata-not-moved", "websocket/headers-carried", "websocket/headers")
class MovesNoHeaders(SocketGateway):
    def moved_headers(self, turn):
        return {}


@fault("ws-client-close-ignored", "cancel/upstream-closed", "websocket/client-leaves")
class RunsOn(SocketGateway):
    def left(self, worker):
        asyncio.get_running_loop().call_later(30, worker.cancel)

    async def deliver(self, turn, event):
        if not turn.client.socket.closed:
            await super().deliver(turn, event)
