"""The HTTP control API: scripts, gates and the journal for tests that are not written in Python."""

import base64
import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from hopspec_mock.answer import JSON, Answer
from hopspec_mock.journal import Request
from hopspec_mock.reply import Reply
from hopspec_mock.scriptfile import Script
from hopspec_mock.simulator.refusal import Refusal
from hopspec_mock.upstream import Upstream
from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_mock.server import MockServer


async def answer(server: "MockServer", request: Request, peer: str) -> Answer:
    try:
        _check_local(request, peer)
        status, document = 200, await _serve(server, request)
    except Refusal as refusal:
        status, document = refusal.reply.status, refusal.reply.problem or {}
    except (ValueError, LookupError) as error:
        status, document = 400, items.error(str(error))
    return Answer(Reply(status=status), "control", JSON, dumps(document))


def _check_local(request: Request, peer: str) -> None:
    """The journal holds keys, so neither another machine nor a web page may read it."""
    host = urlsplit(f"//{request.header('host') or peer}").hostname or ""
    if not (_is_loopback(peer) and _is_loopback(host)) or request.header("origin"):
        raise Refusal("The control API answers only programs that call it on loopback.", status=403)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


async def _serve(server: "MockServer", request: Request) -> Json:
    query = dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
    name = query.get("upstream", "")
    match request.method, *request.path.split("/")[2:]:
        case "POST" | "PUT", "script":
            script = Script(request.body, "script")
            if request.method == "PUT":
                for each in server.upstreams.values() if "upstream" not in query else [server.upstream(name)]:
                    each.reset()
            script.apply(server, name)
        case "POST", "reset":
            _find(server, name).reset()
        case "DELETE", "upstream":
            server.remove(_find(server, name))
        case "POST", "refuse":
            server.refuse(float(query.get("seconds", 1)))
        case "POST", "gates", gate:
            _find(server, name).gate(unquote(gate)).open()
        case "GET", "gates", gate:
            found = _find(server, name).gate(unquote(gate))
            await found.reached(int(query.get("wait", 0)))
            return {"open": found.is_open, "arrivals": found.arrivals}
        case "GET", "requests":
            upstream = _find(server, name)
            if "wait" in query:
                await upstream.received(int(query["wait"]))
            return {"requests": [_entry(each) for each in upstream.requests]}
        case "GET", "stray":
            return {"requests": [_entry(each) for each in server.stray]}
        case "GET", "errors":
            return {"errors": [str(error) for error in _find(server, name).errors]}
        case _:
            raise Refusal(f"The control API has no {request.method} {request.path}.", status=404)
    return {"ok": True}


def _find(server: "MockServer", name: str) -> Upstream:
    if name and name not in server.upstreams:
        raise Refusal(f"There is no upstream named `{name}`.", status=404)
    return server.upstream(name)


def _entry(request: Request) -> Json:
    sent = request.sent
    return {
        "method": request.method,
        "target": request.target,
        "headers": request.headers,
        "json": None if request.unreadable else request.json,
        "body_base64": base64.b64encode(request.raw_body).decode(),
        "connection": request.connection,
        "received_at": request.received_at,
        "hung_up_at": request.hung_up_at,
        "sent": {
            "status": sent.status,
            "headers": sent.headers,
            "body_base64": base64.b64encode(sent.body).decode(),
            "end": sent.end,
        },
    }
