import copy

from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from hopspec.checks.stream import check_stream
from hopspec_wire import events, items, sse

OUTPUT = [
    items.reasoning("First.", "Second.", id="rs_1", encrypted_content="blob"),
    items.message("Hello.", id="msg_1"),
    {**items.message("", id="msg_2"), "content": [{"type": "refusal", "refusal": "No."}]},
    items.function_call("f", {"a": 1}, id="fc_1", call_id="call_1"),
    items.custom_tool_call("p", "patch", id="ctc_1", call_id="call_2"),
    items.compaction(id="cmp_1", encrypted_content="blob"),
]
RESPONSE = items.response("resp_1", "m", status="completed", output=OUTPUT, usage=items.usage(3, 2))


def test_every_event_has_the_shape_that_the_sdk_declares():
    adapter = TypeAdapter(ResponseStreamEvent)
    stream = events.stream_of(RESPONSE)
    assert [adapter.validate_python(event).type for event in stream] == [event["type"] for event in stream]
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))


def test_a_response_survives_streaming_and_folding():
    before = copy.deepcopy(RESPONSE)
    assert events.fold(events.stream_of(RESPONSE)) == before == RESPONSE


def test_folding_fills_an_empty_final_output_and_invents_no_ending():
    *stream, last = events.stream_of(RESPONSE)
    assert events.fold(stream) is None
    assert events.fold([*stream, last | {"response": RESPONSE | {"output": []}}])["output"] == OUTPUT


def test_items_may_interleave():
    builder = events.EventBuilder(items.response("resp_1", "m"))
    stream = builder.start()
    for number in (1, 2):
        stream += builder.open(items.function_call("f", "", id=f"fc_{number}", call_id=f"call_{number}"))
    stream += [builder.delta(0, '{"a"'), builder.delta(1, "{}"), builder.delta(0, ":1}")]
    stream += [*builder.close(1), *builder.close(0), builder.finish(usage=items.usage(1, 1))]
    assert [item["arguments"] for item in stream[-1]["response"]["output"]] == ['{"a":1}', "{}"]
    assert check_stream(b"".join(map(sse.encode, stream))) == []
