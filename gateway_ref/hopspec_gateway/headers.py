"""Which headers cross the gateway, and the secrets that never do."""

import re
from urllib.parse import parse_qsl, quote, unquote_plus, urlsplit

from multidict import CIMultiDict, MultiMapping

from hopspec_gateway.call import SESSION_HEADERS, Call
from hopspec_gateway.config import Channel
from hopspec_gateway.reply import Headers
from hopspec_wire.jsontext import dumps

TURN_STATE = "x-codex-turn-state"
CACHE_RETENTION = "x-cache-retention"
OMITTED = "x-hopspec-omitted"


def words(names: str) -> frozenset[str]:
    return frozenset(names.split())


_HOP_BY_HOP = words(
    "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    "transfer-encoding upgrade http2-settings sec-websocket-key sec-websocket-version sec-websocket-accept "
    "sec-websocket-extensions sec-websocket-protocol"
)
_ENTITY = words("content-length content-encoding content-md5 digest content-digest repr-digest")
_CREDENTIALS = words("authorization x-api-key api-key x-goog-api-key cookie cookie2 set-cookie set-cookie2")
_ACCOUNT = words("openai-organization openai-project chatgpt-account-id anthropic-organization-id")
_CLIENT_ADDRESS = words(
    "forwarded x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-port x-real-ip true-client-ip "
    "cf-connecting-ip"
)
_NEVER = _HOP_BY_HOP | _ENTITY | _CREDENTIALS | _ACCOUNT
_NOT_UPSTREAM = _NEVER | _CLIENT_ADDRESS | {"host", "expect", "accept-encoding", CACHE_RETENTION}
_NOT_TO_CLIENT = _NEVER | words("location content-location alt-svc strict-transport-security")
_PUBLIC = frozenset(SESSION_HEADERS) | words(
    "accept user-agent idempotency-key x-client-request-id traceparent tracestate"
)
_PUBLIC_ANTHROPIC = _PUBLIC | {"anthropic-version", "anthropic-beta"}
_SHORTEST_SECRET = 5  # Replacing a placeholder key such as `x` would only shred the message.
_SHORTEST_UNMISTAKABLE = 12


def for_upstream(call: Call, channel: Channel) -> Headers:
    """A native channel gets every end-to-end header, since Codex's backend routes on its own ones."""
    received, client_key, native = call.headers, call.key.key or "", call.passes_through(channel)
    public = _PUBLIC_ANTHROPIC if call.protocol.name == channel.protocol == "anthropic" else _PUBLIC
    dropped = _NOT_UPSTREAM | _connection_scoped(received) if "connection" in received else _NOT_UPSTREAM
    return CIMultiDict(
        [
            (name, value)
            for name, value in received.items()
            if (lower := name.lower()) not in dropped
            and (native or lower in public)
            and not (client_key in value and _quotes(value, client_key))
        ]
    )


def query_for_upstream(query: str, client_key: str) -> str:
    return "&".join(pair for pair in query.split("&") if unquote_plus(pair.partition("=")[2]) != client_key)


def credentials(channel: Channel) -> Headers:
    """What the channel adds to every request."""
    added: Headers = CIMultiDict(channel.headers)
    if channel.key and channel.protocol == "anthropic":
        added["x-api-key"] = channel.key
    elif channel.key:
        added["Authorization"] = f"Bearer {channel.key}"
    return added


def shown_model(reported: str, sent: str, asked: str) -> str:
    """The `openai-model` that the client should see.

    Codex tells its user that the account was flagged when this is not the model it asked for. So the
    mapping is undone, for a dated snapshot too. An upstream that really served another model still shows.
    """
    return asked if sent != asked and reported.lower().startswith(sent.lower()) else reported


class Secrets:
    """A channel's credentials and address, which upstreams like to quote in their errors."""

    def __init__(self, channel: Channel) -> None:
        url = urlsplit(channel.base_url)
        named = [*channel.headers.items(), *parse_qsl(url.query)]
        extra = [value.split()[-1] for name, value in named if value.strip() and _is_secret(name)]
        texts = [text for text in (channel.key or "", *extra, url.netloc) if len(text) >= _SHORTEST_SECRET]
        spellings = {
            spelling
            for text in texts
            for spelling in (text, quote(text, safe=""), dumps(text).decode()[1:-1], text.replace("/", "\\/"))
        }
        self._texts = sorted(spellings, key=len, reverse=True)  # One may be the start of another.
        # aiohttp reads a control character in a header, and then refuses to write it.
        self._unfit = re.compile("|".join([r"[\x00-\x08\x0a-\x1f\x7f]", *map(re.escape, self._texts)])).search

    def redact(self, error: bytes) -> bytes:
        for text in self._texts:
            error = error.replace(text.encode(), b"[redacted]")
        return error

    def for_client(self, received: Headers) -> Headers:
        dropped = (
            _NOT_TO_CLIENT | _connection_scoped(received) if "connection" in received else _NOT_TO_CLIENT
        )
        return CIMultiDict(
            [pair for pair in received.items() if pair[0].lower() not in dropped and not self._unfit(pair[1])]
        )


def _quotes(value: str, key: str) -> bool:
    """A short key such as `test` is in many a value by chance, so it counts only as a word of its own."""
    return len(key) >= _SHORTEST_UNMISTAKABLE or key in value.split()


def _is_secret(name: str) -> bool:
    return any(
        word in name.lower() for word in ("key", "token", "secret", "auth", "cookie", "password", "sig")
    )


def _connection_scoped(headers: MultiMapping[str]) -> set[str]:
    return {name.strip().lower() for value in headers.getall("connection") for name in value.split(",")}
