"""Headers and secrets, in both directions."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from hopspec.checks.jsondiff import parse_object
from hopspec.checks.outcome import ENCODING_TRUE
from hopspec.client import header
from hopspec.exchange import Attempt, Exchange
from hopspec.plan import Lane
from hopspec.requirements import Requirement, breaks, degraded, must, should, works
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec.traffic import LITE_HEADER
from hopspec_wire.codings import CodingError

CLIENT_KEY_STAYS = must(
    "secrets/client-key-stays",
    "A client's key to the gateway never reaches an upstream.",
    source="Whoever runs the upstream could use the key",
    codex=works("Works, but its key is given away."),
    sdk=works("Works, but its key is given away."),
    fix="Remove `Authorization`, `X-Api-Key` and `Api-Key` from the request before adding the upstream's own.",
)
UPSTREAM_KEY_STAYS = must(
    "secrets/upstream-key-stays",
    "An upstream's key goes to that upstream alone: never to the client, and never to another upstream.",
    source="Whoever gets the key can spend the operator's money",
    codex=works("Works, but the operator's key is given away."),
    sdk=works("Works, but the operator's key is given away."),
    fix="Build each attempt's headers afresh, and remove the key from error bodies and headers that quote it.",
)
UPSTREAM_KEY_SENT = must(
    "auth/upstream-key-sent",
    "Each upstream is called with its own key.",
    source="The route in the plan",
    codex=breaks("The upstream answers 401."),
    sdk=breaks("The call raises `AuthenticationError`."),
    fix="Set one `Authorization: Bearer` header, with the key of the upstream of this attempt.",
)
ADDRESS_STAYS = should(
    "secrets/address-stays",
    "A reply does not reveal the upstream's address.",
    source="The address tells callers who the supplier is, or where an internal server listens",
    codex=works(),
    sdk=works(),
    fix="Write upstream URLs and connection errors to the log, not into the reply.",
)
HOP_BY_HOP = must(
    "headers/hop-by-hop-removed",
    "Headers that belong to one connection, and proxy credentials, are not passed on.",
    source="RFC 9110, sections 7.6.1 and 11.7",
    codex=works("Works, but a proxy's password is given away."),
    sdk=works("Works, but a proxy's password is given away."),
    fix="Remove `Connection`, each header that it names, `Keep-Alive`, `TE`, `Upgrade` and `Proxy-*`, both ways.",
)
COOKIES_STAY = must(
    "headers/cookies-stay",
    "Cookies do not cross the gateway in either direction.",
    source="RFC 6265, section 8: a cookie is a credential for the site that set it",
    codex=works("Works, but a session of the user's or the operator's is given away."),
    sdk=works("Works, but a session of the user's or the operator's is given away."),
    fix="Remove `Cookie` from requests and `Set-Cookie` from replies, and turn off the HTTP client's cookie jar.",
)
SESSION_KEPT = must(
    "headers/session-kept",
    "The headers that name the session and the request's dialect reach the upstream unchanged.",
    source="Upstreams route to the prompt cache by them, and read a lite request by its flag",
    codex=degraded("Cache hits are lost, so that each turn pays for the whole history."),
    sdk=works("Not affected, unless it sets them."),
    fix="Forward all end-to-end headers, and list the ones to remove rather than the ones to keep.",
)
IDENTITY_KEPT = should(
    "headers/identity-kept",
    "Codex's other headers (`originator`, `version`, `x-codex-*`, `x-openai-*`) reach the upstream unchanged.",
    source="Codex 0.177.4, observed; OpenAI's backend routes and enables features by them",
    codex=degraded("The upstream does not treat it as Codex."),
    sdk=works(),
    fix="Forward all end-to-end headers, and list the ones to remove rather than the ones to keep.",
)
METADATA_KEPT = should(
    "headers/metadata-kept",
    "The upstream's request id and rate-limit headers reach the client.",
    source="Codex quotes `x-request-id` in errors and shows the `x-codex-*` limits; the SDK has `_request_id`",
    codex=degraded("Errors cannot be traced with the vendor, and limits are not shown."),
    sdk=degraded("`_request_id` and the rate-limit headers are missing."),
    fix="Relay the upstream's end-to-end headers, on streams and on JSON replies.",
)
MODEL_HEADER = should(
    "headers/model-not-revealed",
    "An `openai-model` reply header names the model that the client asked for, or is left out.",
    source="Codex 0.177.4, observed",
    codex=degraded("It tells the user that their account was flagged for high-risk cyber activity."),
    sdk=works(),
    fix="When mapping models, rewrite `openai-model` to the client's name, or remove it.",
)
HOST_REPLACED = must(
    "headers/host-replaced",
    "The upstream is called with its own name in `Host`, not with the gateway's.",
    source="RFC 9110, section 7.2",
    codex=breaks("A vendor's front end does not know the name, and answers 403, 404 or 421."),
    sdk=breaks("A vendor's front end does not know the name, and answers 403, 404 or 421."),
    fix="Leave `Host` out when copying the client's headers.",
)
ENCODING_ACCEPTED = must(
    "headers/encoding-accepted",
    "A reply is compressed only in a coding that the client offered.",
    source="Codex 0.136.0, observed: it sends no `Accept-Encoding`, and decodes nothing",
    codex=breaks("It cannot read the reply, and sends the turn again."),
    sdk=breaks("The call raises a decoding error, or yields no events."),
    fix="Offer the upstream only what the client offered, or decompress its reply.",
)

_CONNECTION = ("keep-alive", "proxy-authorization", "proxy-authenticate", "proxy-connection", "te", "upgrade")
SESSION_HEADERS = ("session-id", "session_id", "thread-id", "conversation_id", "x-session-id")
_SESSION = (*SESSION_HEADERS, LITE_HEADER)
_IDENTITY = ("originator", "version", "openai-beta", "x-codex-", "x-openai-")
_METADATA = ("x-request-id", "x-ratelimit-", "x-codex-primary", "x-codex-secondary", "x-codex-credits")
_SHORTEST_ENCODED = 16
Pairs = Sequence[tuple[str, str]]


def check_secrets(exchange: Exchange, lane: Lane, client_keys: Sequence[str]) -> Iterator[Violation]:
    """`client_keys` is empty for a proxy with no keys of its own, which rightly passes on the client's."""
    for attempt in exchange.attempts:
        request, own = attempt.request, attempt.endpoint.key
        pairs, who = [("URL", request.target), *request.headers], f"upstream {attempt.label.upper()}"
        for key in client_keys:
            if (place := find_key(key, pairs, request.body)) and key.encode() not in exchange.request_body:
                yield Violation.of(
                    CLIENT_KEY_STAYS, f"The client's key reached {who}, in {place}.", where=place
                )
        for other in lane.endpoints:
            if other.key and other.key != own and (place := find_key(other.key, pairs, request.body)):
                message = f"The key of upstream {other.label.upper()} reached {who}, in {place}."
                yield Violation.of(UPSTREAM_KEY_STAYS, message, detail="upstream", where=place)
        offered = {(request.header(name) or "").rpartition(" ")[2] for name in ("authorization", "x-api-key")}
        if own and client_keys and own not in offered:
            yield Violation.of(UPSTREAM_KEY_SENT, f"The request to {who} did not carry that upstream's key.")
    for endpoint in lane.endpoints:
        if endpoint.key and (place := find_key(endpoint.key, exchange.headers, exchange.body)):
            message = f"The key of upstream {endpoint.label.upper()} reached the client, in {place}."
            yield Violation.of(UPSTREAM_KEY_STAYS, message, detail="client", where=place)
        url = urlsplit(endpoint.url)
        spellings = (url.netloc, f"'{url.hostname}', {url.port})")  # The second is in Python's socket errors.
        if place := max(_find(address, exchange.headers, exchange.body) for address in spellings):
            yield Violation.of(
                ADDRESS_STAYS, f"The upstream's address reached the client, in {place}.", where=place
            )


def find_key(key: str, headers: Pairs, body: bytes) -> str:
    """Where the key stands, as it is or inside base64, as in `Basic` credentials and wrapped ids."""
    # Base64 spells a text in three ways, by its offset. A short key's would turn up in any image.
    starts = range(3) if len(key) >= _SHORTEST_ENCODED else ()
    encoded = [b64encode(key.encode()[start:]).decode()[:-4] for start in starts]
    return next(filter(None, (_find(spelling, headers, body) for spelling in (key, *encoded))), "")


def _find(secret: str, headers: Pairs, body: bytes) -> str:
    names = (f"`{one_line(name)}`" for name, value in headers if secret in value)
    return next(names, "the body" if secret.encode() in body else "")


def check_request_headers(exchange: Exchange, attempt: Attempt, *, native: bool) -> Iterator[Violation]:
    """`native`: the upstream speaks the client's protocol, so the client's headers mean something to it."""
    sent, received = exchange.request_headers, attempt.request.headers
    yield from _check_crossing(sent, received, "cookie", "upstream")
    if (host := header(received, "host")) == urlsplit(exchange.url).netloc:
        yield Violation.of(HOST_REPLACED, "The upstream got the gateway's `Host`.", where="host", actual=host)
    if isinstance(attempt.request.unreadable, CodingError):
        message = f"The upstream could not decode the request: {attempt.request.unreadable}."
        yield Violation.of(ENCODING_TRUE, message, detail="request")
    if not native or attempt.request.method == "WS":
        return
    # Turn state is left out here: it may be sent only to the upstream that issued it.
    names = [name.lower() for name, _ in sent if name.lower() != "x-codex-turn-state"]
    session = [name for name in names if name in _SESSION]
    yield from _check_kept(SESSION_KEPT, session, sent, received, "upstream")
    identity = [name for name in names if name.startswith(_IDENTITY) and name not in _SESSION]
    yield from _check_kept(IDENTITY_KEPT, identity, sent, received, "upstream")


def check_reply_headers(exchange: Exchange, attempt: Attempt, *, native: bool) -> Iterator[Violation]:
    sent = attempt.request.sent
    yield from _check_crossing(sent.headers, exchange.headers, "set-cookie", "client")
    yield from _check_model(exchange)
    yield from _check_coding(exchange)
    if native and exchange.ok and exchange.status == sent.status and not _early(exchange, attempt):
        names = [name.lower() for name, _ in sent.headers if name.lower().startswith(_METADATA)]
        yield from _check_kept(METADATA_KEPT, names, sent.headers, exchange.headers, "client")


def _early(exchange: Exchange, attempt: Attempt) -> bool:
    """Whether the client's head may have gone out before the upstream's, as it does with a keep-alive."""
    return exchange.head_at < attempt.request.received_at or exchange.body.startswith(b":")


def _check_model(exchange: Exchange) -> Iterator[Violation]:
    if named := exchange.header("openai-model"):
        asked = str((parse_object(exchange.request_body) or {}).get("model", named))
        if named.lower() != asked.lower():
            message = "The client is told that another model answered."
            evidence = {"where": "openai-model", "expected": asked, "actual": one_line(named)}
            yield Violation.of(MODEL_HEADER, message, **evidence)


def _check_coding(exchange: Exchange) -> Iterator[Violation]:
    coding = (exchange.header("content-encoding") or "identity").lower()
    offered = header(exchange.request_headers, "accept-encoding") or ""
    if coding not in ("identity", *_parts(offered)):
        message = f"The reply is in `{one_line(coding)}`, which the client did not offer."
        yield Violation.of(ENCODING_ACCEPTED, message, where="content-encoding")


def _check_crossing(sent: Pairs, received: Pairs, cookie: str, side: str) -> Iterator[Violation]:
    named = [name.strip().lower() for name in (header(sent, "connection") or "").split(",")]
    for name, value in ((name.lower(), value) for name, value in sent):
        # The next connection may ask for an upgrade of its own. The other names are sent with odd values.
        own = name == "upgrade" and name in (header(received, "connection") or "").lower()
        crossed = value in (header(received, name) or "") and bool(value)
        if crossed and name == cookie:
            yield Violation.of(COOKIES_STAY, f"`{name}` reached the {side}.", detail=name, where=name)
        elif crossed and (name in _CONNECTION or name in named) and not own:
            yield Violation.of(HOP_BY_HOP, f"`{name}` reached the {side}.", detail=side, where=name)


def _check_kept(
    requirement: Requirement, names: list[str], sent: Pairs, received: Pairs, side: str
) -> Iterator[Violation]:
    named = (header(sent, "connection") or "").lower()
    values = {name: (header(sent, name) or "", header(received, name)) for name in names if name not in named}
    # A gateway may add a request id or a limit of its own, but a second session is not the same session.
    lost = [
        name
        for name, (before, after) in values.items()
        if (
            _parts(before) != _parts(after or "")
            if name in _SESSION
            else _parts(before) - _parts(after or "")
        )
    ]
    if lost:
        before, after = values[lost[0]]
        yield Violation.of(
            requirement,
            f"{', '.join(f'`{name}`' for name in lost)} did not reach the {side} unchanged.",
            where=lost[0],
            expected=one_line(before, 100),
            actual="(absent)" if after is None else one_line(after, 100),
        )


def _parts(value: str) -> set[str]:
    return {part.strip() for part in value.split(",")}
