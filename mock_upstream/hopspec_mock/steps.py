"""Which step of a script answers a request."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from hopspec_mock.journal import Request
from hopspec_mock.reply import Match, Reply, ScriptError

Responder = Callable[[Request], Reply | None]


class Step:
    __slots__ = ("limit", "source", "used")

    def __init__(self, source: Reply | Responder) -> None:
        self.source = source
        self.limit = source.count if isinstance(source, Reply) else 1
        self.used = 0

    @property
    def is_owed(self) -> bool:
        """Whether a strict script still expects a request for it."""
        return self.used < (self.limit or 1)

    def offer(self, request: Request, by_default: bool) -> Reply | None:
        """Its reply, if it has one for this request. `by_default`: whether a step need not name the path."""
        reply: object = self.source
        if callable(reply):
            reply = reply(request) if by_default else None
            if reply is None:
                return None
        if not isinstance(reply, Reply):
            raise ScriptError(f"a script function must return a Reply or None, not {reply!r:.100}")
        match = reply.match
        if not (by_default or (match and match.path)) or (match and not _matches(match, request)):
            return None
        self.limit = reply.count
        self.used += 1
        return reply


def _matches(match: Match, request: Request) -> bool:
    return (
        (match.path is None or fnmatchcase(request.path, f"*{match.path}"))
        and (match.method is None or match.method.upper() == request.method)
        and (match.model is None or fnmatchcase(str(request.json.get("model")), match.model))
        and (match.item is None or bool(request.items(match.item)))
        and (match.header is None or _has_headers(match, request))
        and (match.text is None or any(match.text in text for text in _texts(request)))
    )


def _has_headers(match: Match, request: Request) -> bool:
    wanted = match.header or {}
    if isinstance(wanted, str):
        name, colon, value = wanted.partition(":")
        if not colon:
            return request.header(name) is not None
        wanted = (name, value.strip())
    present = {(name.lower(), value) for name, value in request.headers}
    pairs = [wanted] if isinstance(wanted, tuple) else wanted.items()
    return all((name.lower(), value) in present for name, value in pairs)


def _texts(request: Request) -> Iterator[str]:
    """Every string in the conversation. Tool descriptions are left out: they mention everything."""
    pending = [
        request.json.get(field) for field in ("input", "messages", "instructions", "system", "commands")
    ]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += (inner for name, inner in value.items() if name not in ("tools", "type", "role"))
