"""A result reaches the model once, and only from whoever was given the call."""

import asyncio

import pytest

from hopspec_mock import Gate, Reply
from hopspec_mock.textmodel import as_text
from hopspec_wire.items import input_message, tool_output
from tests.bridge.rig import OSLO, QUESTION, says

pytestmark = pytest.mark.asyncio(loop_scope="module")
GO_ON = input_message("Go on.")


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({"arguments": '{"city":"Rome"}'}, {}),
        ({"arguments": '{"city":"Rome","city":"Oslo"}'}, {}),
        ({"name": "other"}, {}),
        ({}, {"key": "two"}),
        ({}, {"key": "two", "headers": {"x-hopspec-key": "one", "x-caller-id": "one"}}),
        ({}, {"thread": "t2"}),
        ({}, {"thread": ""}),
    ],
)
async def test_a_changed_or_borrowed_call_is_refused_and_spoils_nothing(client, upstream, change, options):
    _, call, result = await client.with_result(upstream)
    for after in ([], [GO_ON]):
        answer = await client.ask(QUESTION, call | change, result, *after, **options)
        assert answer.refusal == (409, "unknown_tool_call")
    assert len(upstream.requests) == 1
    upstream.script(says("Snow."))
    assert (await client.ask(QUESTION, call | {"arguments": '{ "city": "Oslo" }'}, result)).output


async def test_conversation_ids_that_disagree_are_refused(client, upstream):
    assert (await client.ask(client_metadata={"thread_id": "t2"})).refusal == (400, "invalid_conversation")


async def test_a_result_is_taken_once_and_is_history_afterwards(client, upstream):
    history = await client.with_result(upstream)
    upstream.script(says("Snow."), says("Still snow."))
    said = (await client.ask(*history)).output
    assert (await client.ask(*history)).refusal == (409, "tool_result_replayed")
    changed = [*history[:2], tool_output(history[1], "sun")]
    assert (await client.ask(*changed, *said, GO_ON)).refusal == (409, "tool_result_conflict")
    assert len(upstream.requests) == 2
    assert (await client.ask(*history, *said, GO_ON)).output


async def test_of_the_same_result_sent_at_once_one_goes_through(client, upstream):
    history, gate = await client.with_result(upstream), Gate()
    upstream.script(as_text(Reply("Snow.").wait("before-headers", gate).always()))
    answers = asyncio.as_completed([client.ask(*history) for _ in range(5)])
    for _ in range(4):
        assert (await next(answers)).refusal == (409, "pending_tool_result")
    gate.open()
    assert (await next(answers)).output
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    "failure", [Reply.error(500), Reply.error(429), Reply.error(400), Reply("half", ending="failed")]
)
async def test_a_result_may_be_sent_again_when_the_upstream_says_that_it_failed(client, upstream, failure):
    history = await client.with_result(upstream)
    upstream.script(failure, says("Snow."))
    first = await client.ask(*history)
    assert first.json["error"] and not first.json.get("output")
    assert (await client.ask(*history)).output


@pytest.mark.parametrize(
    "silence", [Reply("a").cut("before-headers"), Reply("a").cut(3, "end"), Reply.error(504)]
)
async def test_a_result_whose_answer_is_lost_is_never_sent_again(client, upstream, silence):
    history = await client.with_result(upstream)
    upstream.script(silence)
    assert (await client.ask(*history)).status >= 502
    for after in ([], [GO_ON]):
        assert (await client.ask(*history, *after)).refusal == (409, "unknown_tool_outcome")
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("second", [Reply("?"), Reply.error(500), Reply("?").cut(3)])
async def test_a_result_that_got_a_malformed_reply_is_spent(client, upstream, second):
    history = await client.with_result(upstream)
    upstream.script(Reply("?"), second, says("Snow."))
    assert (await client.ask(*history)).status >= 500
    assert (await client.ask(*history)).refusal == (409, "tool_result_replayed")
    assert (await client.ask(*history, GO_ON)).output


async def test_an_interrupted_turn_does_not_end_the_conversation(client, upstream):
    history = await client.with_result(upstream)
    upstream.script(Reply("a").stall(2), says("Snow."))
    interrupted = asyncio.create_task(client.ask(*history))
    asked = await upstream.received(2)
    interrupted.cancel()
    await asked.finished()
    assert (await client.ask(*history)).refusal == (409, "tool_result_replayed")
    assert (await client.ask(*history, GO_ON)).output


async def test_a_result_goes_only_to_the_channel_that_made_the_call(gateway, mock, upstream):
    second = mock.upstream("second")
    upstream.script(Reply.error(500))
    second.script(says(OSLO), Reply.error(500), says("Snow."))
    async with gateway(upstream.base_url, second.base_url) as client:
        [call] = (await client.ask(thread="")).output  # With no conversation, nothing is sticky.
        history = QUESTION, call, tool_output(call, "snow")
        assert (await client.ask(*history, thread="")).status == 500
        assert (await client.ask(*history, thread="")).output
    assert (len(upstream.requests), len(second.requests)) == (1, 3)
