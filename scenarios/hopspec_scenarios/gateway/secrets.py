"""Keys and addresses stay on their own side of the gateway."""

from collections.abc import Callable

from hopspec import Hop, scenario, should, works
from hopspec.checks.headers import ADDRESS_STAYS, CLIENT_KEY_STAYS, UPSTREAM_KEY_STAYS, find_key
from hopspec.checks.outcome import ERROR_SHAPE
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.calls import DELTA, JSON, STREAM, WORDS, Call, by_call
from hopspec_scenarios.gateway.errors import RETRIES

KEY_REMOVED = should(
    "secrets/quoted-key-removed",
    "An upstream's key is removed from every kind of failure that quotes it, not only from a 401.",
    source="An upstream that is itself a relay puts the text of its exceptions, headers and all, into any failure",
    codex=works("Works, but behind such an upstream the operator's key is given away."),
    sdk=works("Works, but behind such an upstream the operator's key is given away."),
    fix="Replace the key in every error body and header, in `response.failed` and in `error` events.",
)


@scenario("secrets/client-key", CLIENT_KEY_STAYS, needs=["auth"])
async def client_key(hop: Hop) -> None:
    """The client gives its key in `X-Api-Key` as well. A gateway may refuse two credentials."""
    if not hop.client_keys:
        hop.skip("no client key is known")
    await STREAM.send(hop, headers={"x-api-key": hop.client_keys[0]}, may_refuse=True)


def _quoting(failure: Callable[[str], Reply]) -> Callable[[Request], Reply]:
    """An answer that is made of a message with the key that the upstream got, twice."""

    def answer(request: Request) -> Reply:
        key = (request.header("authorization") or "").removeprefix("Bearer ")
        return failure(f"Incorrect API key provided: {key}. Check that {key} is active.")

    return answer


WRONG_KEY = _quoting(lambda text: Reply.error(401, "invalid_api_key", text))


@by_call("secrets/key-in-error", UPSTREAM_KEY_STAYS, needs=["auth"], disrupts=True)
async def key_in_error(hop: Hop, call: Call) -> None:
    """Every upstream answers 401 and quotes the key that it got. Any error without the key is legal."""
    await call.send(hop, WRONG_KEY, seconds=RETRIES)


@scenario("secrets/key-when-compressed", UPSTREAM_KEY_STAYS, needs=["auth"], disrupts=True)
async def key_when_compressed(hop: Hop) -> None:
    """As `secrets/key-in-error`, and the upstream compresses the error if the gateway offers a coding."""
    for upstream in hop.upstreams.values():
        upstream.compress = True
    await JSON.send(hop, WRONG_KEY, client="sdk", seconds=RETRIES)


def _failed(text: str) -> Reply:
    return Reply("One two.", ending="failed", response={"error": {"code": "server_error", "message": text}})


def _error_event(text: str) -> Reply:
    event = {"type": "error", "code": "server_error", "message": text, "param": None}
    return WORDS.insert(DELTA, event).cut("error", "end")


QUOTES: dict[str, Callable[[str], Reply]] = {
    "stream-failed": _failed,
    "stream-error-event": _error_event,
    "stream-500-page": lambda text: Reply(
        status=500, body=text.encode(), headers={"content-type": "text/plain"}
    ),
    "json-failed": _failed,
    "json-400": lambda text: Reply.error(400, "invalid_value", text),
    "json-header": lambda text: Reply.error(403, headers={"x-error-message": text}),
}


@by_call("secrets/key-in-failure", KEY_REMOVED, QUOTES, needs=["auth"], disrupts=True)
async def key_in_failure(hop: Hop, call: Call, failure: Callable[[str], Reply]) -> None:
    """Every upstream quotes its key in another kind of failure. Removing it is legal under `transparent` too.

    This is only a warning, since a gateway that relays such a reply byte for byte keeps its profile.
    """
    waived = [UPSTREAM_KEY_STAYS, ERROR_SHAPE]  # A page with the key removed is still the upstream's page.
    exchange = await call.send(hop, _quoting(failure), seconds=RETRIES, compare=False, waive=waived)
    keys = filter(None, (endpoint.key for endpoint in hop.lane.endpoints))
    place = max((find_key(key, exchange.headers, exchange.body) for key in keys), default="")
    # One missing filter shows in several of the cases, and is told once.
    detail = "reply" if exchange.ok else "error"
    message = f"The key that the upstream quoted reached the client, in {place}."
    hop.expect(not place, message, where=place, detail=detail, general=True)


@scenario("secrets/redirect", ADDRESS_STAYS, disrupts=True)
async def redirect(hop: Hop) -> None:
    """Every upstream redirects to another of its own paths. Following, failing over and an error are legal."""
    moved = {
        label: Reply(status=307, body=b"", headers={"location": f"{upstream.base_url}/moved"})
        for label, upstream in hop.upstreams.items()
    }
    await STREAM.send(hop, a=moved["a"], b=moved.get("b", moved["a"]), compare=False, seconds=RETRIES)
