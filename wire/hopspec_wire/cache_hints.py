"""Which prompt-cache hint a request should carry, as one pure function: `decide`."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, get_args
from urllib.parse import unquote, urlsplit

from hopspec_wire.jsontext import Json

Mode = Literal["auto", "openai-key", "openrouter-session", "none"]
Host = Literal["openai", "openrouter", "other"]

KEY = "prompt_cache_key"
OPTIONS = "prompt_cache_options"
FIELDS = (KEY, "prompt_cache_retention", OPTIONS)
SESSION_HEADER = "x-session-id"
KEY_LIMIT = 64
SESSION_LIMIT = 256

_DOMAINS: dict[Host, str] = {"openai": "api.openai.com", "openrouter": "openrouter.ai"}
_CHAT_MODES: dict[Host, Mode] = {"openai": "openai-key", "openrouter": "openrouter-session", "other": "none"}


class Decision(NamedTuple):
    mode: Mode  # The effective one, so never `auto`.
    rule: str  # What chose it: `opt-out`, `configured`, `responses` or `host`.
    key: str | None = None  # To be set as `prompt_cache_key`.
    session: str | None = None  # To be sent as `x-session-id`.
    remove: tuple[str, ...] = ()  # Top-level fields of the body.

    def apply(self, body: Json, headers: Mapping[str, str]) -> tuple[Json, dict[str, str]]:
        """The body and headers to send. The arguments are left as they were."""
        kept = {name: value for name, value in body.items() if name not in self.remove}
        return (
            kept | ({KEY: self.key} if self.key else {}),
            {**headers, **({SESSION_HEADER: self.session} if self.session else {})},
        )


def host_class(base_url: str) -> Host:
    """Goes by the host name alone: not by the user info, the path, or a name that merely contains it."""
    try:
        name = unquote(urlsplit(base_url.strip().replace("\\", "/")).hostname or "").lower().removesuffix(".")
    except ValueError:
        return "other"
    return next((host for host, domain in _DOMAINS.items() if f".{name}".endswith(f".{domain}")), "other")


def configured_mode(
    provider: Mode | None, model: Mode | None = None, prompt_caching: bool | None = None
) -> Mode | None:
    """The model's mode, else the provider's, else what the old boolean setting says. None if unset."""
    return model or provider or ("none" if prompt_caching is False else None)


def decide(
    *,
    api: str,
    host: Host,
    mode: Mode | None = None,
    session: str | None = None,
    body: Mapping[str, object] | None = None,
    headers: Iterable[str] = (),
    opt_out: bool = False,
    digest_long_ids: bool = False,
    explicit_cache_model: bool = False,
) -> Decision:
    """Decide for one request to one upstream, whose `api` is `responses` or `chat`.

    Of `body` only the cache fields are read, and of `headers` only the names. `explicit_cache_model`
    says that the model takes `prompt_cache_options.mode = "explicit"`.
    """
    effective, rule = _effective(api, host, mode or "auto", opt_out)
    body, session = body or {}, (session or "").strip()
    if effective == "openai-key":
        wanted = session and api in ("responses", "chat") and not isinstance(body.get(KEY), str)
        return Decision(effective, rule, key=_fit(session, KEY_LIMIT, digest_long_ids) if wanted else None)
    remove = tuple(name for name in FIELDS if name in body)
    if effective == "none":
        # That option is how OpenAI's implicit caching is switched off, so removing it would switch it on.
        if (
            explicit_cache_model
            and (api, host) == ("responses", "openai")
            and _is_explicit(body.get(OPTIONS))
        ):
            remove = tuple(name for name in remove if name != OPTIONS)
        return Decision(effective, rule, remove=remove)
    if not session or any(name.lower() == SESSION_HEADER for name in headers):
        return Decision(effective, rule, remove=remove)
    if not (session.isascii() and session.isprintable()):  # It could not stand in a header.
        session = digest(session)
    return Decision(effective, rule, session=_fit(session, SESSION_LIMIT, digest_long_ids), remove=remove)


def digest(session: str) -> str:
    """A stand-in for an id that fits both limits."""
    return hashlib.sha256(session.encode(errors="surrogatepass")).hexdigest()


def _effective(api: str, host: Host, mode: Mode, opt_out: bool) -> tuple[Mode, str]:
    if mode not in get_args(Mode):
        raise ValueError(f"cache hint mode {mode!r} is not one of {', '.join(get_args(Mode))}")
    if opt_out:
        return "none", "opt-out"
    if mode != "auto":
        return mode, "configured"
    return ("openai-key", "responses") if api == "responses" else (_CHAT_MODES[host], "host")


def _fit(session: str, limit: int, digest_long_ids: bool) -> str:
    return digest(session) if digest_long_ids and len(session) > limit else session[:limit]


def _is_explicit(options: object) -> bool:
    return isinstance(options, dict) and options.get("mode") == "explicit"
