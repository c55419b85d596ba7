import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from hopspec import linting
from hopspec.errors import UsageError
from hopspec.linting import lint
from hopspec_wire import items
from hopspec_wire.codings import compress
from hopspec_wire.sse import BOM
from tests.reports.samples import hopspec
from tests.stream.cases import data_only
from tests.stream.streams import at, body, frame, good, usage

BAD = body(usage("total_tokens"))
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
GZIP_HEAD = b"HTTP/2 200 \r\ncontent-encoding: gzip\r\n\r\n"
PAGE = (Path(__file__).parents[2] / "docs" / "lint.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, saved in {"good.sse": body(good()), "bad.sse": BAD, "warn.sse": data_only(good())}.items():
        Path(name).write_bytes(saved)


@pytest.mark.parametrize(
    "saved",
    [
        BAD,
        HEAD + BAD,
        BOM + HEAD + BAD.replace(b"\n", b"\r\n"),
        HEAD.replace(b"\r", b"") + BAD,
        b"HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + HEAD + BAD,
        GZIP_HEAD + BAD,  # As `curl --compressed` saves it.
    ],
)
def test_the_line_is_a_line_of_the_file(saved):
    [found] = lint(saved)
    assert found.cause == "usage/counts:total_tokens"
    assert b'data: {"type":"response.completed"' in saved.splitlines()[found.line - 1]


@pytest.mark.parametrize(
    "saved", [GZIP_HEAD + gzip.compress(BAD), compress(BAD, "zstd"), gzip.compress(HEAD + BAD)]
)
def test_a_compressed_capture_is_read(saved):
    assert [found.cause for found in lint(saved)] == ["usage/counts:total_tokens"]


def test_a_json_body_is_a_response_unless_it_is_labelled_a_stream():
    response = json.dumps(good()[-1]["response"], indent=2).encode()
    assert (
        lint(response) == lint(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n" + response) == []
    )
    assert [found.cause for found in lint(HEAD + response)] == ["stream/server-sent-events"]


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (b"\n", "is empty"),
        (BAD.decode().encode("utf-16"), "UTF-16"),
        (b'HTTP/1.1 401 Unauthorized\r\n\r\n{"error":"bad key"}', "HTTP 401.*bad key"),
        (HEAD[:-2], "does not end in a blank line"),
        (HEAD + b"%x\r\n%b\r\n0\r\n\r\n" % (len(BAD), BAD), "--raw"),
        (b"\x1f\x8b not gzip at all", "not valid gzip"),
        ("missing.sse", "No such file"),
        (".", "directory"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_its_cause(saved, said):
    with pytest.raises(UsageError, match=said):
        lint(saved)


@pytest.mark.parametrize("start", [b"data: ", b"{"])
def test_an_endless_frame_is_refused(monkeypatch, start):
    monkeypatch.setattr(linting, "MAX_FRAME", 2**20)
    with pytest.raises(UsageError, match="larger than 1 MiB"):
        lint(start + b"x" * 2**21)


def test_memory_does_not_follow_the_file():
    events = good(items.message("", id="msg_1"))
    middle = at(events, "output_text.done")
    with Path("long.sse").open("wb") as file:
        file.write(body(events[:middle]))
        file.writelines(frame({"type": "keepalive", "pad": "x" * 10_000}) for _ in range(2000))
        file.write(body(events[middle:]))
    tracemalloc.start()
    try:
        assert lint("long.sse") == []
        assert tracemalloc.get_traced_memory()[1] < Path("long.sse").stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("good.sse --strict", 0),
        ("bad.sse", 1),
        ("-", 1),
        ("warn.sse", 0),
        ("warn.sse --strict", 1),
        ("bad.sse -k stream/*", 0),
        ("bad.sse -k stream/* -k usage/counts", 1),
        ("bad.sse -k nothing", 2),
        ("missing.sse", 2),
        ("good.sse missing.sse", 2),
        ("bad.sse missing.sse", 1),
        ("bad.sse --json bad.sse", 2),
        ("bad.sse --json same --html same", 2),
    ],
)
def test_the_exit_status(arguments, status):
    assert hopspec("lint", *arguments.split(), input=BAD).exit_code == status
    assert Path("bad.sse").read_bytes() == BAD


def test_a_reader_that_has_left_does_not_change_the_exit_status():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        run = subprocess.run(
            [sys.executable, "-m", "hopspec", "lint", "good.sse"], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (run.returncode, run.stderr) == (0, b"")


def test_a_capture_that_was_stopped_early_can_be_judged():
    assert hopspec("lint", "-", input=BAD[:3000]).exit_code == 1
    run = hopspec("lint", "-", "--unfinished", input=BAD[:3000])
    assert run.exit_code == 0 and "partial" in run.output


def test_an_unwritable_report_is_refused_before_the_run_and_spoils_no_other():
    Path("old.json").write_text("kept")
    run = hopspec(
        "lint", "bad.sse", "--json", "old.json", "--junit", "new.xml", "--html", "good.sse/page.html"
    )
    assert (run.exit_code, run.stdout) == (
        2,
        "",
    ) and "cannot write the report good.sse/page.html" in run.stderr
    assert Path("old.json").read_text() == "kept" and not Path("new.xml").exists()


def test_the_examples_of_the_page_do_what_it_shows(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    Path("reply.sse").write_bytes(HEAD + BAD)
    command, *shown = re.search(r"```console\n\$ hopspec (.*?)```", PAGE, re.DOTALL)[1].splitlines()
    printed = hopspec(*shlex.split(command)).output.splitlines()
    assert printed[1:] == shown[1:]  # The first line has the date.
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    assert f"# {capsys.readouterr().out}" in PAGE


@pytest.mark.parametrize("key", ["sk-proj-0123456789abcdefMARKED", "Bearer eyJ0123456789.abcdefMARKED"])
def test_what_has_the_shape_of_a_key_is_not_shown(key):
    # The key lies across two reads, and is cut short by the excerpt.
    padding = b":" + b"x" * (2**18 - 103) + b"\n\n"
    Path("key.sse").write_bytes(padding + f"data: {'y' * 80} {key * 9}\n\n".encode() + body(good()))
    Path("401.sse").write_text(f"HTTP/1.1 401 No\n\nWrong key {key}")
    run = hopspec("lint", "key.sse", "401.sse", "--json", "report.json")
    for shown in (run.output, Path("report.json").read_text()):
        assert "[key]" in shown and "0123456789" not in shown


def test_an_error_body_is_a_fault_only_under_a_success_status():
    error = json.dumps(items.error("No such model.")).encode()
    with pytest.raises(UsageError, match=r"an error, not a response.*No such model"):
        lint(error)
    assert [found.cause for found in lint(b"HTTP/1.1 200 OK\r\n\r\n" + error)] == ["response/json-object"]
