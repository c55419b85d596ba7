"""The assertions, the mask and the snapshot."""

import pytest

import hopspec
from hopspec import testing
from hopspec.testing import assert_forwarded, assert_valid_stream, mask
from hopspec.testing.snapshot import byte_diff
from hopspec_mock import Request
from hopspec_wire import events, items, sse


def stream(tag="a", **fields):
    output = [items.message("A heron.", id=f"msg_{tag}")]
    done = items.response(f"resp_{tag}", "m", status="completed", output=output, usage=items.usage(1, 2))
    return [sse.encode(event) for event in events.stream_of(done | fields)]


@pytest.mark.parametrize("package", [hopspec, testing])
def test_every_public_name_is_there(package):
    assert all(getattr(package, name).__name__ == name for name in package.__all__)
    assert not hasattr(package, "nothing")


def test_a_valid_stream_passes_whole_or_in_chunks():
    assert_valid_stream(stream(), strict=True)
    assert_valid_stream(b"".join(stream()[:-1]), finished=False)
    with pytest.raises(TypeError, match="bytes"):
        assert_valid_stream(b"".join(stream()).decode())


def test_a_broken_stream_names_the_rule_and_the_line():
    with pytest.raises(AssertionError, match=r"(?s)MUST stream/.*at +line \d+.*fix"):
        assert_valid_stream(stream()[:-1])
    with pytest.raises(AssertionError, match="MUST"):
        assert_valid_stream(b"")


def test_a_should_fails_only_when_strict():
    assert_valid_stream(stream(usage=None))
    with pytest.raises(AssertionError, match="SHOULD usage/"):
        assert_valid_stream(stream(usage=None), strict=True)


SENT = {"model": "alias", "store": True, "input": [{"type": "compaction_trigger"}]}
GOT = b'{"model": "real", "store": true, "input": [{"type": "compaction_trigger"}]}'


def test_only_the_model_may_change():
    assert_forwarded(SENT, GOT)
    assert_forwarded(SENT, Request("POST", "/v1/responses", [], GOT), model="real")
    assert_forwarded(dict(reversed(SENT.items())), GOT, transparent=False)


@pytest.mark.parametrize(
    ("got", "told"),
    [
        (
            GOT.replace(b'{"type": "compaction_trigger"}', b""),
            r"compaction/trigger-kept.*\n  at +\$.input\[0\]",
        ),
        (GOT.replace(b"true", b"1"), r"(?s)a boolean to an integer.*expected  true\n  actual    1\n +\^"),
        (GOT.replace(b"real", b"other"), "request/model-mapped"),
        (GOT.replace(b'"model": "real", ', b""), "`model` was dropped"),
        (b'{"input": [{"type": "compaction_trigger"}], "store": true, "model": "real"}', "reordered"),
        (b"<html>", "no JSON object: <html>"),
    ],
)
def test_any_other_change_is_shown(got, told):
    with pytest.raises(AssertionError, match=told):
        assert_forwarded(SENT, got, model="real")


def test_the_mask_hides_ids_and_times_and_nothing_else():
    first, second = b"".join(stream("a", created_at=1)), b"".join(stream("bb", created_at=22))
    assert mask(first) == mask(second)
    assert mask(first.replace(b'"item_id":"msg_a"', b'"item_id":"msg_z"', 1)) != mask(first)
    assert mask(first.replace(b'"created_at":1', b'"created_at":1.5')) != mask(first)
    untouched = b'data: {"id" :null,"call_id":"","arguments":"{\\"id\\":\\"7\\"}"}\r\n\r\n'
    assert mask(untouched) == untouched


def test_a_diff_shows_line_ends_and_blank_lines():
    whole = b"data: 1\n\ndata: 2\n\n"
    changed = list(byte_diff(whole, whole.replace(b"2\n", b"2\r\n")))
    assert changed[0] == "First difference at byte 16, in line 3:"
    assert {"- data: 2\\n", "+ data: 2\\r\\n"} <= set(changed)
    assert [line for line in byte_diff(whole, whole[:-1]) if line[0] in "+-"] == ["- \\n"]


def test_a_snapshot_keeps_bytes(project):
    test = "def test_stream(stream_snapshot):\n    assert {!r} == stream_snapshot"
    project.write("test_stream.py", test.format(b"data: 1\r\n\r\n"))
    assert project.pytest("--snapshot-update", plugins=["syrupy"]).status == 0
    assert (project.folder / "__snapshots__/test_stream/test_stream.sse").read_bytes() == b"data: 1\r\n\r\n"
    project.write("test_stream.py", test.format(b"data: 1\n\n"))
    run = project.pytest(plugins=["syrupy"])
    assert run.outcomes == {"test_stream": "failed"}
    assert "- data: 1\\r\\n" in run.text
