"""The HTTP control API: scripts, gates and the journal for tests that are not written in Python."""

import base64
import contextlib
import ipaddress
import re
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
    except ValueError as error:
        status, document = 400, items.error(str(error))
    return Answer(Reply(status=status), "control", JSON, dumps(document))


def _check_local(request: Request, peer: str) -> None:
    """The journal holds keys, so neither another machine nor a web page may read it."""
    if not _is_loopback(peer) or is_from_a_page(request):
        raise Refusal("The control API answers only programs that call it on loopback.", status=403)


def is_from_a_page(request: Request) -> bool:
    """A page sends `Origin`, or else has pointed its own host name at loopback."""
    host = urlsplit(f"//{request.header('host') or 'localhost'}").hostname or ""
    return request.header("origin") is not None or not _is_loopback(host)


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
            server.refuse(_number(query, "seconds", 1))
        case "POST", "gates", gate:
            _find(server, name).gate(unquote(gate)).open()
        case "GET", "gates", gate:
            found = _find(server, name).gate(unquote(gate))
            await found.reached(int(_number(query, "wait", 0)))
            return {"open": found.is_open, "arrivals": found.arrivals}
        case "GET", "requests":
            upstream = _find(server, name)
            with contextlib.suppress(LookupError):  # That request has left the journal, so it has come.
                await upstream.received(int(_number(query, "wait", 0)))
            return {"requests": [_entry(each) for each in upstream.requests]}
        case "GET", "stray":
            return {"requests": [_entry(each) for each in server.stray]}
        case "GET", "errors":
            return {"errors": [str(error) for error in _find(server, name).errors]}
        case _:
            raise Refusal(f"The control API has no {request.method} {request.path}.", status=404)
    return {"ok": True}


def _number(query: dict[str, str], name: str, default: float) -> float:
    if name in query and not re.fullmatch(r"\d{0,9}\.?\d{1,9}", query[name]):
        raise Refusal(f"`{name}` must be a number that is not negative.", param=name)
    return float(query.get(name, default))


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
