import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai._streaming import SSEDecoder
from sse_starlette import ServerSentEvent

from hopspec.strategies import chunkings, texts
from hopspec_wire import sse

seeded = settings(derandomize=True, max_examples=150, deadline=None)


def fields(frames):
    return [(frame.event, frame.data) for frame in frames if frame.data is not None]


def decode(chunks):
    decoder = sse.Decoder()
    frames = [frame for chunk in chunks for frame in decoder.feed(chunk)]
    return frames + list(filter(None, [decoder.finish()]))


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (b"event: a\ndata: 1\n\n", [(b"a", b"1")]),
        (b"data:1\r\n\r\ndata:  2\r\n\r\n", [(None, b"1"), (None, b" 2")]),
        (b"data: 1\r\rdata: 2\r\r", [(None, b"1"), (None, b"2")]),
        (b"data: 1\r\ndata: 2\n\r\n", [(None, b"1\n2")]),
        (b": ping\n\n\n\ndata\n\n", [(None, b"")]),
        (b"\xef\xbb\xbfdata: 1\n\n\xef\xbb\xbfdata: 2\n\n", [(None, b"1")]),
        ("data: a\u2028b\x85c\x0bd\n\n".encode(), [(None, "a\u2028b\x85c\x0bd".encode())]),
    ],
)
def test_whole_and_byte_by_byte(stream, expected):
    assert fields(decode([stream])) == expected
    assert fields(decode([bytes([byte]) for byte in stream])) == expected


def test_a_frame_is_released_by_its_last_byte_and_not_before():
    for frame in (b"data: 1\n\n", b"data: 1\r\n\r\n", b"data: 1\r\r"):
        framer = sse.Framer()
        assert framer.feed(frame[:-1]) == b""
        assert framer.feed(frame[-1:]) == frame


def test_an_unclosed_last_frame_is_told_apart():
    *closed, last = sse.frames(b"data: 1\n\ndata: 2\n")
    assert [sse.is_closed(frame.raw) for frame in [*closed, last]] == [True, False]


@seeded
@given(
    st.data(), st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"data: x", b"event:e", b":", b"\xc3\xa9"]))
)
def test_any_split_of_any_stream_reads_as_the_sdk_reads_it(data, pieces):
    stream = b"".join(pieces) + b"\n\n\n"
    frames = decode(data.draw(chunkings(stream)))
    assert b"".join(frame.raw for frame in frames) == stream
    assert fields(frames) == fields(decode([stream]))
    theirs = [event.data.encode() for event in SSEDecoder().iter_bytes(iter([stream])) if event.data]
    assert [frame.data for frame in frames if frame.data] == theirs


@seeded
@given(st.data(), st.lists(texts().map(lambda text: f"x{text}".replace("\r", "")), max_size=4))
def test_it_reads_what_sse_starlette_writes(data, messages):
    stream = b"".join(ServerSentEvent(text, event="note", comment="ping").encode() for text in messages)
    assert fields(decode(data.draw(chunkings(stream)))) == [(b"note", text.encode()) for text in messages]
