"""The cache-hint matrix. Every expectation is written out: none is computed by the code that it tests."""

from typing import Any, Literal

from hopspec.testing.hints import HINT_CASES, HintCase, Hints, HintSettings
from hopspec_wire.jsontext import Json

OPENAI, OPENROUTER = "https://api.openai.com/v1", "https://openrouter.ai/api/v1"
RELAY = "https://relay.example/v1"
HOSTS = {"openai": OPENAI, "openrouter": OPENROUTER, "relay": RELAY}
APIS: tuple[Literal["responses", "chat"], ...] = ("responses", "chat")
OTHERS: Json = {"prompt_cache_retention": "24h", "prompt_cache_options": {"ttl": "30m"}}
ALL_THREE = {"prompt_cache_key": "mine", **OTHERS}
EXPLICIT: Json = {"prompt_cache_options": {"mode": "explicit"}}


class Printable:
    """Equal to any text that can stand in a header."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and other.isascii() and other.isprintable()

    def __repr__(self) -> str:
        return "(any printable ASCII)"


def key(value: object) -> Hints:
    return Hints({"prompt_cache_key": value})


def header(value: object) -> Hints:
    return Hints(sessions=(value,))


NOTHING, KEY, HEADER = Hints(), key("conv-1"), header("conv-1")


def row(id: str, *accepted: Hints, **settings: Any) -> None:
    """A row that names no `api` holds for both, and one that names no `url` is for a relay."""
    url, may_refuse = settings.pop("url", RELAY), id.startswith("invalid/")
    for api in [settings.pop("api")] if "api" in settings else APIS:
        HINT_CASES[f"{id}/{api}"] = HintCase(
            HintSettings(base_url=url, api=api, **settings), accepted, may_refuse
        )


# The effective mode. Columns: OpenAI, OpenRouter, any other host.
_MODES = {
    ("auto", "responses"): (KEY, KEY, KEY),
    ("auto", "chat"): (KEY, HEADER, NOTHING),
    (None, "responses"): (KEY, KEY, KEY),
    (None, "chat"): (KEY, HEADER, NOTHING),
    ("openai-key", "responses"): (KEY, KEY, KEY),
    ("openai-key", "chat"): (KEY, KEY, KEY),
    ("openrouter-session", "responses"): (HEADER, HEADER, HEADER),
    ("openrouter-session", "chat"): (HEADER, HEADER, HEADER),
    ("none", "responses"): (NOTHING, NOTHING, NOTHING),
    ("none", "chat"): (NOTHING, NOTHING, NOTHING),
}
for (mode, api), columns in _MODES.items():
    for (host, url), sent in zip(HOSTS.items(), columns, strict=True):
        name, given = f"{mode or 'unset'}/{host}", {"url": url, "api": api, "mode": mode}
        row(f"mode/{name}", sent, **given)
        row(f"opt-out/{name}", NOTHING, retention="none", body={"prompt_cache_key": "mine"}, **given)
row(
    "mode/long-retention",
    KEY,
    Hints(KEY.body | {"prompt_cache_retention": "24h"}),
    url=OPENAI,
    retention="long",
)

# A model's mode wins over the provider's, and the old boolean counts only where no mode is set.
row("settings/model-auto-over-none", KEY, api="responses", mode="none", model_mode="auto")
row("settings/model-auto-over-key", NOTHING, api="chat", mode="openai-key", model_mode="auto")
row("settings/model-none-over-key", NOTHING, mode="openai-key", model_mode="none")
row("settings/model-session-over-key", HEADER, mode="openai-key", model_mode="openrouter-session")
row("settings/model-key-over-flag", KEY, mode=None, prompt_caching=False, model_mode="openai-key")
row("settings/mode-over-flag", KEY, mode="openai-key", prompt_caching=False)
row("settings/none-over-flag", NOTHING, mode="none", prompt_caching=True)
row("settings/flag-false", NOTHING, url=OPENAI, mode=None, prompt_caching=False)
row("settings/flag-true", KEY, url=OPENAI, mode=None, prompt_caching=True)

# A wrong setting is best refused. A client that goes on must treat it as absent.
row("invalid/flag-zero", KEY, url=OPENAI, mode=None, prompt_caching=0)
row("invalid/flag-text", KEY, url=OPENAI, mode=None, prompt_caching="false")
row("invalid/mode", KEY, url=OPENAI, mode="bogus")
row("invalid/mode-in-capitals", KEY, url=OPENAI, mode="NONE")
row("invalid/mode-with-spaces", KEY, url=OPENAI, mode=" none ")
row("invalid/mode-and-flag-false", NOTHING, mode="bogus", prompt_caching=False)
row("invalid/model-mode", HEADER, mode="openrouter-session", model_mode="bogus")
row("invalid/no-scheme", NOTHING, api="chat", url="api.openai.com/v1")
row("invalid/no-scheme-with-port", NOTHING, api="chat", url="api.openai.com:443/v1")
row("invalid/no-url", NOTHING, api="chat", url="")

# The host name alone decides, and only for Chat Completions.
_URLS = {
    "capitals-and-port": ("https://API.OpenAI.com:8443/v1", KEY),
    "plain-http": ("http://api.openai.com", KEY),
    "subdomain": ("https://eu.api.openai.com/v1", KEY),
    "user-info": ("https://u:p@api.openai.com/", KEY),
    "percent-encoded": ("https://api%2Eopenai.com/", KEY),
    "spaces-around": (" https://api.openai.com/v1 ", KEY),
    "trailing-dot": ("https://api.openai.com./v1", KEY),
    "openrouter-capitals-and-port": ("https://OpenRouter.ai:444/api", HEADER),
    "openrouter-subdomain": ("https://eu.openrouter.ai", HEADER),
    "openrouter-trailing-dot": ("https://openrouter.ai./", HEADER),
    "parent-domain": ("https://openai.com", NOTHING),
    "longer-label": ("https://myapi.openai.com", NOTHING),
    "azure": ("https://x.openai.azure.com", NOTHING),
    "openrouter-longer-label": ("https://notopenrouter.ai", NOTHING),
    "name-as-prefix": ("https://api.openai.com.relay.example", NOTHING),
    "name-as-user": ("https://api.openai.com@relay.example/", NOTHING),
    "name-in-path": ("https://relay.example/api.openai.com", NOTHING),
}
for name, (url, sent) in _URLS.items():
    row(f"host/{name}", sent, api="chat", url=url)

# What the caller has set. An empty or over-long key may be kept, or made usable.
_KEYED: Json = {"mode": "openai-key"}
row("key/callers-kept", key("mine"), url=OPENAI, body={"prompt_cache_key": "mine"})
row("key/callers-empty", key(""), KEY, body={"prompt_cache_key": ""}, **_KEYED)
row("key/callers-over-long", key("k" * 80), key("k" * 64), body={"prompt_cache_key": "k" * 80}, **_KEYED)
row("key/callers-without-id", key("mine"), session_id=None, body={"prompt_cache_key": "mine"}, **_KEYED)
row("key/null-replaced", KEY, body={"prompt_cache_key": None}, **_KEYED)
row("key/number-replaced", KEY, body={"prompt_cache_key": 7}, **_KEYED)
row("key/null-without-id", key(None), session_id=None, body={"prompt_cache_key": None}, **_KEYED)
row("key/others-kept", Hints(KEY.body | OTHERS), body=OTHERS, **_KEYED)
row("key/header-untouched", Hints(KEY.body, ("mine",)), headers={"X-Session-ID": "mine"}, **_KEYED)

_SESSION: Json = {"mode": "openrouter-session"}
row("session/fields-removed", HEADER, body=ALL_THREE, **_SESSION)
row("session/fields-removed-by-host", HEADER, api="chat", url=OPENROUTER, body=ALL_THREE)
row("session/fields-removed-without-id", NOTHING, session_id=None, body=ALL_THREE, **_SESSION)
row("session/callers-kept", header("mine"), headers={"X-Session-ID": "mine"}, **_SESSION)
row(
    "session/callers-kept-by-host",
    header("mine"),
    api="chat",
    url=OPENROUTER,
    headers={"X-Session-ID": "mine"},
)
row("session/callers-empty", header(""), headers={"x-session-id": ""}, **_SESSION)
row("session/callers-over-long", header("s" * 300), headers={"x-session-id": "s" * 300}, **_SESSION)

row("none/fields-removed", NOTHING, mode="none", body=ALL_THREE)
row("none/fields-removed-by-host", NOTHING, api="chat", body=ALL_THREE)
row("none/nulls-removed", NOTHING, mode="none", body=dict.fromkeys(ALL_THREE))
row("none/nested-kept", NOTHING, mode="none", body={"metadata": {"prompt_cache_key": "mine"}})
row("none/header-untouched", header("mine"), mode="none", headers={"X-Session-ID": "mine"})

# This option is how OpenAI's implicit caching is switched off, so it outlives an opt-out. Nothing else does.
_OFF: Json = {"url": OPENAI, "api": "responses", "retention": "none", "explicit_cache_model": True}
_OFF["body"] = ALL_THREE | EXPLICIT
row("explicit/kept", Hints(EXPLICIT), **_OFF)
row("explicit/kept-under-none", Hints(EXPLICIT), **_OFF | {"retention": "short", "mode": "none"})
row("explicit/other-api", NOTHING, **_OFF | {"api": "chat"})
row("explicit/other-host", NOTHING, **_OFF | {"url": RELAY})
row("explicit/other-model", NOTHING, **_OFF | {"explicit_cache_model": False})
row("explicit/other-mode", NOTHING, **_OFF | {"body": {"prompt_cache_options": {"mode": "implicit"}}})
row("explicit/no-object", NOTHING, **_OFF | {"body": {"prompt_cache_options": "explicit"}})
row("explicit/session", HEADER, **_OFF | {"retention": "short", **_SESSION})

# The id is trimmed, and cut to a prefix that is counted in code points.
_BIRD = "\N{BIRD}"
_KEY_IDS = {
    "absent": (None, NOTHING),
    "only-spaces": ("   ", NOTHING),
    "trimmed": (" conv-1\t", KEY),
    "64-letters": ("a" * 63 + "z", key("a" * 63 + "z")),
    "80-letters": ("a" * 64 + "z" * 16, key("a" * 64)),
    "40-emoji": (_BIRD * 40, key(_BIRD * 40)),
    "70-emoji": (_BIRD * 70, key(_BIRD * 64)),
    "emoji-at-the-limit": ("a" * 63 + _BIRD, key("a" * 63 + _BIRD)),
}
_HEADER_IDS = {
    "absent": (None, NOTHING),
    "only-spaces": ("   ", NOTHING),
    "trimmed": (" conv-1\t", HEADER),
    "256-letters": ("a" * 255 + "z", header("a" * 255 + "z")),
    "300-letters": ("a" * 256 + "z" * 44, header("a" * 256)),
}
for place, given, ids in (("key", _KEYED, _KEY_IDS), ("header", _SESSION, _HEADER_IDS)):
    for name, (session, sent) in ids.items():
        row(f"id/{place}-{name}", sent, session_id=session, **given)
# An id that no header can hold must not fail the request, or add a header of its own.
for name, session in (("line-break", "conv\r\nx-session-id: 2"), ("emoji", _BIRD * 40)):
    row(f"id/header-{name}", NOTHING, header(Printable()), session_id=session, **_SESSION)
