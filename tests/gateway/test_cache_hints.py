import copy
import itertools

import pytest

from hopspec_mock import Reply
from hopspec_wire.cache_hints import FIELDS, KEY, configured_mode, decide, digest, host_class

MODES = [None, "auto", "openai-key", "openrouter-session", "none"]
HOSTS = {
    "openai": [
        "https://API.OpenAI.com:8443/v1",
        "https://eu.api.openai.com/v1",
        "https://u:p@api.openai.com/",
        " https://api%2Eopenai.com/ ",
        "https://api.openai.com./v1",
    ],
    "openrouter": ["https://OpenRouter.ai:444/api", "https://eu.openrouter.ai", "https://openrouter.ai./"],
    "other": [
        "https://openai.com",
        "https://myapi.openai.com",
        "https://notopenrouter.ai",
        "https://api.openai.com.relay.example",
        "https://api.openai.com@relay.example/",
        "https://relay.example\\@api.openai.com/",
        "https://relay.example/api.openai.com",
        "api.openai.com:443/v1",
        "http://[",
        "",
    ],
}
AUTO = {
    **{("responses", host): "openai-key" for host in HOSTS},
    ("chat", "openai"): "openai-key",
    ("chat", "openrouter"): "openrouter-session",
    ("chat", "other"): "none",
}


@pytest.mark.parametrize(("host", "url"), [(host, url) for host, urls in HOSTS.items() for url in urls])
def test_host_classes(host, url):
    assert host_class(url) == host


def test_the_effective_mode_over_the_whole_matrix():
    for (api, host), provider, model, old, opt_out in itertools.product(
        AUTO, MODES, MODES, [None, True, False], [False, True]
    ):
        chosen = next(filter(None, [opt_out and "none", model, provider, old is False and "none", "auto"]))
        decision = decide(api=api, host=host, mode=configured_mode(provider, model, old), opt_out=opt_out)
        assert decision.mode == (AUTO[api, host] if chosen == "auto" else chosen)


def test_what_is_sent_over_the_whole_matrix():
    keys = [{}, *({KEY: key} for key in (None, 5, "", "mine", "m" * 80))]
    sessions = {None: None, "  ": None, " conv-1 ": "conv-1", "s" * 300: "s" * 300}
    for (api, host), mode, key, session, headers in itertools.product(
        AUTO, MODES[2:], keys, sessions, [{}, {"X-Session-ID": ""}]
    ):
        rest = {"nested": {KEY: "kept"}}
        body = key | rest | {FIELDS[1]: None, FIELDS[2]: {"mode": "explicit"}}
        before, id = copy.deepcopy(body), sessions[session]
        sent = decide(api=api, host=host, mode=mode, session=session, body=body, headers=headers).apply(
            body, headers
        )
        if mode == "openai-key":
            expected = body | ({KEY: id[:64]} if id and not isinstance(key.get(KEY), str) else {}), headers
        else:
            expected = rest, headers or ({"x-session-id": id[:256]} if id and mode != "none" else {})
        assert (sent, body) == (expected, before)


def test_ids_are_counted_in_code_points_and_made_fit_for_a_header():
    def hint(mode, session, **options):
        decision = decide(api="chat", host="other", mode=mode, session=session, **options)
        return decision.key or decision.session

    assert hint("openai-key", "a" * 63 + "🙂🙂") == "a" * 63 + "🙂"
    assert hint("openai-key", "a" * 64, digest_long_ids=True) == "a" * 64
    assert hint("openai-key", "a" * 65, digest_long_ids=True) == digest("a" * 65)
    assert hint("openrouter-session", "a\r\nb: c") == digest("a\r\nb: c")
    with pytest.raises(ValueError, match="bogus"):
        hint("bogus", "a")


@pytest.mark.parametrize(
    ("change", "survives"),
    [
        ({}, True),
        ({"api": "chat"}, False),
        ({"host": "other"}, False),
        ({"explicit_cache_model": False}, False),
    ],
)
def test_the_option_that_switches_caching_off_survives(change, survives):
    options = {"api": "responses", "host": "openai", "opt_out": True, "explicit_cache_model": True} | change
    assert (decide(body={FIELDS[2]: {"mode": "explicit"}}, **options).remove == ()) == survives


@pytest.mark.parametrize(
    ("channel", "member", "request_", "key", "session"),
    [
        ({}, {}, {}, None, None),
        ({}, {}, {KEY: "mine"}, "mine", None),
        ({"native_passthrough": False}, {}, {}, "conv-1", None),
        ({"cache_hints": "none"}, {"cache_hints": "auto"}, {}, "conv-1", None),
        ({"prompt_caching": False}, {}, {KEY: "mine"}, None, None),
        ({"cache_hints": "openrouter-session"}, {}, {KEY: "mine", "headers": {}}, None, "mine"),
        ({"cache_hints": "auto"}, {}, {KEY: "mine", "headers": {"x-cache-retention": "none"}}, None, None),
        ({"cache_hints": "auto", "cache_hint_id": "scoped"}, {}, {}, digest("one\nconv-1"), None),
        ({"protocol": "chat", "native_passthrough": False}, {}, {KEY: "mine"}, None, None),
        (
            {"protocol": "chat", "cache_hints": "auto", "cache_hint_host": "openrouter"},
            {},
            {},
            None,
            "conv-1",
        ),
    ],
)
async def test_the_gateway_applies_the_decision(rig, channel, member, request_, key, session):
    await rig.start(both=channel, member=member)
    rig.a.script(Reply(json={}))
    path = "chat/completions" if "protocol" in channel else "responses"
    await rig.post(path, **{"headers": {"session-id": "conv-1"}} | request_)
    (request,) = rig.a.requests
    assert (request.json.get(KEY), request.header("x-session-id")) == (key, session)


async def test_each_attempt_decides_from_the_original_request(rig):
    await rig.start(a={"cache_hints": "openrouter-session"})
    rig.a.script(Reply.error(500))
    await rig.post(prompt_cache_key="mine")
    assert (rig.b.requests[0].json[KEY], rig.b.requests[0].header("x-session-id")) == ("mine", None)
    assert rig.rows[0]["attempts"][0]["hint"] == "x-session-id"


async def test_a_key_that_the_gateway_added_is_withdrawn_when_refused(rig):
    await rig.start(a={"cache_hints": "auto"})
    refusal = Reply.error(400, "unknown_parameter", param=KEY)
    rig.a.script(refusal, Reply("hi"), refusal)
    assert (await rig.post(headers={"session-id": "c"})).status == 200
    assert (await rig.post(prompt_cache_key="mine")).status == 400
    assert [request.json.get(KEY) for request in rig.a.requests] == ["c", None, "mine"]
