"""The handshake, and what a gateway does where an upstream will not have one."""

from hopspec import Hop, degraded, scenario, should
from hopspec.checks.outcome import FAILURE_SHOWS
from hopspec.exchange import Exchange
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.websocket import rules
from hopspec_scenarios.gateway.websocket.thread import (
    ANY_CLIENT,
    ANY_UPSTREAM,
    NEEDS,
    SOCKET_UPSTREAM,
    Legs,
    Thread,
    shake_hands,
    shape_of,
)

UPGRADE_OR_426 = should(
    "websocket/upgrade-or-426",
    "A WebSocket handshake on `/responses` is accepted, or refused with 426.",
    source="Codex 0.177.4, observed: with its built-in provider it tries WebSocket first",
    codex=degraded("It makes seven handshakes in six seconds, shows a warning, and only then uses HTTP."),
    sdk=degraded("`responses.connect()` raises an error that does not name the cause."),
    fix="Answer 426 to `GET /responses` with an `Upgrade` header, unless you serve WebSocket.",
)
FALLS_BACK = should(
    "websocket/falls-back-to-http",
    "When an upstream refuses the upgrade, the request goes to it over HTTP, or the client's handshake gets 426.",
    source="A vendor may turn WebSocket off for an account or a model, and a proxy on the way may lack it",
    codex=degraded("It uses up its retries on the socket before it turns to HTTP, or fails the turn."),
    sdk=degraded("The request fails, although the upstream would serve it."),
    fix="After a refused handshake, send the whole history to the same upstream with `POST`.",
)
TOO_BIG_HANDLED = should(
    "websocket/too-big-handled",
    "When an upstream closes with 1009, the request goes over HTTP, or the client is told that it is too large.",
    source="RFC 6455, section 7.4.1; upstreams take smaller messages than request bodies",
    codex=degraded("It sends the same large message again and again before it turns to HTTP."),
    sdk=degraded("The caller sees an outage, and retries what cannot succeed."),
    fix="Use HTTP for that request. Else answer 413, or close the client's socket with 1009.",
)


@scenario("websocket/upgrade", UPGRADE_OR_426)
async def upgrade(hop: Hop) -> None:
    """Codex asks for a WebSocket. A gateway need not serve one."""
    socket = await shake_hands(hop)
    if socket.status in (401, 403) and not (await hop.probe()).ok:
        hop.block("the client's key is not accepted")
    hop.expect(socket.status in (101, 426), f"The handshake got {socket.summary()}.")


@scenario("websocket/sdk", rules.OPENS, needs=NEEDS, cases=ANY_UPSTREAM, shape=shape_of)
async def sdk(hop: Hop, legs: Legs) -> None:
    """The SDK sends no beta header, no `stream` and no `store`, and a string as the input of each turn."""
    thread = Thread(hop, legs, client="sdk")
    first = await thread.send({"input": "Remember the heron."}, Reply("Noted."))
    if first.completed:
        frame = {"input": "Which bird?", "previous_response_id": first.response.get("id")}
        second = await thread.begin(frame, Reply("The heron."))
        await second.finish()
        second.terms.may_refuse = second.asks_to_resend


@scenario(
    "websocket/upstream-declines",
    FALLS_BACK,
    needs=NEEDS,
    cases=ANY_CLIENT,
    shape=SOCKET_UPSTREAM,
    disrupts=True,
)
async def upstream_declines(hop: Hop, legs: Legs) -> None:
    """Every upstream answers the upgrade with 426, and serves HTTP."""
    for upstream in hop.upstreams.values():
        upstream.websocket = False
    if legs.client and (await shake_hands(hop)).status == 426:
        return
    thread = Thread(hop, legs)
    for text in ("Remember the heron.", "Which bird?"):
        exchange = await thread.send(thread.turn(text), Reply("The heron."), may_refuse=True)
        hop.require(exchange.completed, f"The upstream serves HTTP, and the client got {exchange.summary()}.")


def _too_big(request: Request) -> Reply:
    return Reply("Seen.").cut(0, "end", code=1009) if request.method == "WS" else Reply("Seen.")


def _told_too_big(exchange: Exchange) -> bool:
    is_full = exchange.error.get("code") == "context_length_exceeded"
    return exchange.status in (400, 413) or is_full or "(1009)" in exchange.trouble


@scenario(
    "websocket/too-big", TOO_BIG_HANDLED, needs=NEEDS, cases=ANY_CLIENT, shape=SOCKET_UPSTREAM, disrupts=True
)
async def too_big(hop: Hop, legs: Legs) -> None:
    """Every upstream closes its socket with 1009 on the request, and would take it over HTTP."""
    thread = Thread(hop, legs)
    exchange = await thread.send(thread.turn("Look at all this."), _too_big, waive=[FAILURE_SHOWS])
    hop.expect(exchange.completed or _told_too_big(exchange), f"The client got {exchange.summary()}.")
