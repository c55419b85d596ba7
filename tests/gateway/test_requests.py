"""What is admitted, and what reaches the upstream."""

import asyncio
import json
from datetime import date

import pytest

from hopspec_mock import Reply
from hopspec_wire import codings, items
from tests.gateway.rig import KEY, OTHER_KEY

TRIGGER = [items.input_message("hello"), {"type": "compaction_trigger"}]
PUBLIC = {"native_passthrough": False}


@pytest.mark.parametrize("path", ["responses", "responses/compact", "alpha/search"])
@pytest.mark.parametrize("coding", ["identity", "gzip", "zstd"])
async def test_a_request_arrives_as_sent_but_for_its_model(rig, path, coding):
    template = b'{"z": 9007199254740993, "model": %b, "input": [{"type": "new", "text": "\\ud83d"}]}'
    rig.a.script(Reply(json={"output": []}))
    raw = codings.compress(template % b'"alias"', coding)
    got = await rig.post(f"{path}?a=%2F&key={KEY}&b", raw=raw, headers={"Content-Encoding": coding})
    (request,) = rig.a.requests
    assert (got.status, request.raw_body) == (200, template % b'"real-a"')
    assert request.target.replace("%2F", "/") == f"/a/v1/{path}?a=/&b"
    assert request.header("content-encoding") is None


async def test_only_end_to_end_headers_cross(rig):
    kept = {"session_id": "s", "x-codex-new": "1", "originator": "codex_exec"}
    private = ["Cookie", "Api-Key", "X-Forwarded-For", "OpenAI-Organization", "Proxy-Authorization", "X-Hop"]
    sent = kept | dict.fromkeys(private, "private") | {"Connection": "x-hop", "X-Copy": f"Bearer {KEY}"}
    back = {
        "set-cookie": "a=b",
        "x-ratelimit-limit": "5",
        "x-echo": rig.a.key,
        "connection": "x-up",
        "x-up": "1",
    }
    rig.a.script(Reply("hi", headers=back))
    got = await rig.post(headers=sent)
    await rig.post()
    first, second = rig.a.requests
    assert {name: first.header(name) for name in kept} == kept
    assert not [pair for pair in first.headers if "private" in pair[1] or KEY in pair[1]]
    assert second.header("cookie") is None
    assert [name for name in back if name in got.headers] == ["x-ratelimit-limit"]


@pytest.mark.parametrize(
    ("options", "status", "code"),
    [
        ({"key": "wrong"}, 401, "invalid_api_key"),
        ({"model": "only-b"}, 403, "model_not_allowed"),
        ({"model": "nothing\ud83d", "key": OTHER_KEY}, 404, "model_not_found"),
        ({"model": 5}, 400, "missing_required_parameter"),
        ({"raw": b"{"}, 400, "invalid_json"),
        ({"input": "x" * 2000}, 413, "request_too_large"),
        (
            {"raw": codings.compress(b" " * 9000, "zstd"), "headers": {"Content-Encoding": "zstd"}},
            413,
            "request_too_large",
        ),
        ({"headers": {"Content-Encoding": "br"}}, 415, "invalid_content_encoding"),
        ({"headers": {"Content-Encoding": "gzip"}}, 400, "invalid_content_encoding"),
        ({"path": "nothing"}, 404, "unknown_url"),
    ],
)
async def test_refusals_have_openai_s_shape_and_call_no_upstream(rig, options, status, code):
    await rig.start(key={"models": ["alias"]}, max_body_bytes=1000)
    got = await rig.post(**options)
    assert (got.status, got.error["code"], rig.calls) == (status, code, (0, 0))
    assert got.error.keys() == {"message", "type", "param", "code"}


async def test_an_expired_key_is_refused(rig):
    await rig.start(key={"expires": date(2020, 1, 1)})
    assert "expired" in (await rig.post()).error["message"]
    await rig.start(key={"expires": date(2999, 1, 1)})
    assert (await rig.post()).status == 200


async def test_a_large_body_sent_after_100_continue(rig):
    body = json.dumps({"model": "alias", "input": "x" * (3 << 20)})
    rig.a.script(Reply("hi"))
    headers = {"Authorization": f"Bearer {KEY}"}
    async with rig.client.post(
        f"{rig.url}/responses", data=_pieces(body), headers=headers, expect100=True
    ) as reply:
        assert reply.status == 200
    assert len(rig.a.requests[0].json["input"]) == 3 << 20


async def _pieces(text):
    yield text.encode()


async def test_one_model_can_be_looked_up(rig):
    assert (await rig.get("models/alias")).json == (await rig.get("models")).json["data"][0]
    assert (await rig.get("models/nothing")).error["code"] == "model_not_found"


async def test_models_come_in_the_shape_of_the_client(rig):
    await rig.start(key={"models": ["alias"]}, group={"codex": {"context_window": 1000}})
    assert [model["id"] for model in (await rig.get("models")).json["data"]] == ["alias"]
    (entry,) = (await rig.get("models?client_version=1")).json["models"]
    assert (entry["slug"], entry["context_window"]) == ("alias", 1000)
    assert (await rig.get("models", {"x-api-key": KEY})).json["last_id"] == "alias"
    assert (await rig.get("models", {})).status == 401
    assert (await rig.get("health", {})).json == {"status": "ok", "breakers": {"closed": 2}}


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"input": TRIGGER}, "input[1]"),
        ({"new_option": 1}, "new_option"),
        ({"path": "responses/compact"}, "/v1/responses/compact"),
        ({"path": "alpha/search"}, "/v1/alpha/search"),
    ],
)
async def test_what_a_public_channel_cannot_carry_goes_elsewhere_or_is_refused(rig, options, param):
    rig.b.script(Reply(json={"output": []}))
    await rig.start(a=PUBLIC)
    assert ((await rig.post(**options)).status, rig.calls) == (200, (0, 1))
    await rig.start(both=PUBLIC)
    got = await rig.post(**options)
    assert (got.status, got.error["param"], rig.calls) == (400, param, (0, 1))


async def test_a_public_channel_gets_no_telemetry(rig):
    await rig.start(a=PUBLIC)
    message = items.input_message("hello")
    tagged = message | {"internal_chat_message_metadata_passthrough": {"turn_id": "t"}}
    await rig.post(input=[tagged], client_metadata={"a": "b"}, headers={"x-codex-window-id": "w"})
    (request,) = rig.a.requests
    assert request.json == {"model": "real-a", "input": [message]}
    assert request.header("x-codex-window-id") is None


@pytest.mark.parametrize(
    "header", [b"X-Odd: caf\xe9", b"Connection: Upgrade\r\nUpgrade: h2c", b"X-Odd: " + b"x" * 30_000]
)
async def test_unusual_headers_do_not_break_a_request(rig, header):
    body = b'{"model":"alias","input":"hello"}'
    head = b"POST /v1/responses HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %b\r\nContent-Length: %d\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(head % (KEY.encode(), len(body)) + header + b"\r\n\r\n" + body)
    assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
    writer.close()


async def test_a_translated_request_is_not_taken_for_a_passthrough(rig):
    headers = {"anthropic-version": "2023-06-01", "session-id": "c"}
    raw = b'{"model":"alias","max_tokens":99,"messages":[{"role":"user","content":"hi"}]}'
    assert (await rig.post("messages", raw=raw, headers=headers)).status == 200
    (request,) = rig.a.requests
    assert (request.header("anthropic-version"), "prompt_cache_key" in request.json) == (None, True)


@pytest.mark.parametrize(
    "fields", [dict.fromkeys(map(str, range(1001))), {"input": [0] * 200_000 + ["item_reference"]}]
)
async def test_too_many_parts_are_refused(rig, fields):
    assert (await rig.post(**fields)).status == 413
