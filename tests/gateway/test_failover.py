import asyncio
import random
import time
from collections import Counter

import pytest

from hopspec_mock import Byte, Gate, Reply
from tests.gateway.rig import failing, read_until

PAGE = Reply(body=b"<html>Sign in</html>\n\n", headers={"content-type": "text/html"})


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "failure",
    [
        *(Reply.error(status) for status in (401, 402, 403, 408, 429, 500, 503)),
        Reply(status=307, body=b"", headers={"location": "/b/v1/responses"}),
        Reply("lost").cut("before-headers"),
        Reply("lost").cut("after-headers", "end"),
        Reply("lost").cut(Byte(20)),
        Reply(json={"error": {"message": "Busy."}}),
        Reply(events=failing("server_is_overloaded")),
        Reply(events=failing(503)),
        Reply(events=[b": ping\n\n"]),
        Reply("lost").wrong_encoding("gzip"),
        Reply("lost").wrong_encoding("br"),
        Reply("lost").cut("in-headers"),
        PAGE,
    ],
)
async def test_what_another_channel_could_cure_fails_over(rig, failure, streamed):
    rig.a.script(failure)
    got = await rig.post(stream=streamed)
    assert (got.status, rig.calls) == (200, (1, 1))
    assert got.body == rig.b.requests[0].sent.body
    assert [attempt["outcome"] for attempt in rig.rows[0]["attempts"]] == ["failed", "completed"]


@pytest.mark.parametrize(
    "reply",
    [
        *(Reply.error(status, "some_code", param="input") for status in (400, 404, 413, 422)),
        Reply.error(500, "context_length_exceeded"),
        Reply(events=failing("context_length_exceeded")),
        Reply(ending="incomplete"),
    ],
)
async def test_what_no_channel_could_cure_arrives_unchanged_and_costs_no_health(rig, reply):
    await rig.start(both={"breaker": {"failures": 1}})
    rig.a.script(reply)
    got = await rig.stream()
    sent = rig.a.requests[0].sent
    assert (got.status, got.body, rig.calls, rig.breaker().state) == (
        sent.status,
        sent.body,
        (1, 0),
        "closed",
    )


@pytest.mark.parametrize("at", ["before-headers", "after-headers"])
async def test_a_silent_upstream_is_given_up(rig, at):
    await rig.start(a={"timeouts": {"first_byte": 0.05, "keepalive": 0.01}})
    rig.a.script(Reply("late").stall(at).always())
    assert (await rig.stream()).body == rig.b.requests[0].sent.body
    await rig.start(members="a", a={"timeouts": {"first_byte": 0.05}})
    assert (await rig.stream()).status == 504


async def test_a_slow_compaction_is_not_held_to_the_first_byte_limit(rig):
    await rig.start(a={"timeouts": {"first_byte": 0.01, "idle": 0.01}})
    rig.a.script(Reply(json={"output": []}).stall("before-headers", 0.05))
    assert ((await rig.post("responses/compact")).status, rig.calls) == (200, (1, 0))


async def test_no_failover_once_the_client_has_seen_an_event(rig):
    await rig.start(both={"timeouts": {"hold": 0.01}})
    gate = Gate()
    rig.a.script(Reply("lost").wait(2, gate).cut(2))
    async with rig.open(stream=True) as reply:
        await read_until(reply, b"response.created")
        gate.open()
        assert b"response.failed" in await reply.content.read()
    assert rig.calls == (1, 0)


async def test_the_most_telling_failure_is_the_one_relayed(rig):
    await rig.start(b={"base_url": rig.mock.refused_url})
    rig.a.script(Reply(events=failing("server_is_overloaded")), Reply.error(429, "slow_down", retry_after=7))
    assert (await rig.stream()).body == rig.a.requests[0].sent.body
    got = await rig.stream()
    assert (got.status, got.headers["retry-after"], got.body) == (429, "7", rig.a.requests[1].sent.body)
    unreachable = await rig.stream(model="only-b")
    assert (unreachable.status, unreachable.error["code"]) == (502, "upstream_unreachable")
    assert b"127.0.0.1" not in unreachable.body


async def test_a_stated_wait_is_kept_and_capped(rig):
    await rig.start(members="a")
    error = {"type": "usage_limit_reached", "resets_at": int(time.time()) + 86400}
    rig.a.script(Reply(status=429, json={"error": error}))
    first, second = await rig.post(), await rig.post()
    assert (second.status, second.json, rig.calls) == (429, first.json, (1, 0))
    assert 0 < int(second.headers["retry-after"]) <= 60


async def test_a_dead_pooled_connection_is_replaced_once(rig):
    rig.a.script(Reply("one").then_reset(on_reuse=True))
    assert [(await rig.post()).status for _ in range(2)] == [200, 200]
    assert (rig.calls[1], rig.rows[1]["attempts"][0]["resent"]) == (0, "stale_connection")


async def test_an_open_breaker_lets_one_probe_through(rig):
    await rig.start(a={"breaker": {"failures": 2, "cooldown": 1000}})
    gate = Gate()
    rig.a.script(Reply.error(500).times(2), Reply("well").wait("before-headers", gate))
    for _ in range(3):
        await rig.post()
    assert rig.calls == (2, 3)
    rig.breaker().clock = lambda: time.monotonic() + 1001
    probe = asyncio.create_task(rig.post())
    await gate.reached()
    await rig.post()
    assert rig.calls == (3, 4)
    gate.open()
    await probe
    await rig.post()
    assert rig.calls == (4, 4)


@pytest.mark.parametrize(
    ("order", "share"), [("priority", 1), ("weighted", 0.75), ("round-robin", 0.5), ("random", 0.5)]
)
async def test_each_order_gives_its_share(rig, order, share):
    await rig.start(group={"order": order, "members": [{"channel": "a", "weight": 3}, {"channel": "b"}]})
    random.seed(1)
    firsts = Counter(rig.server.gateway.pools["alias"].ordered()[0].member.channel for _ in range(4000))
    assert firsts["a"] / 4000 == pytest.approx(share, abs=0.025)
