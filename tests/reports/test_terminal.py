import queue
import re

import pytest
from click import unstyle

from hopspec.reports import explain_result, progress, terminal_text
from hopspec.results import Result
from tests.reports.samples import hostile, mixed, must, report, row, should


def plain(report, **options):
    return unstyle(terminal_text(report, **options))


def test_a_failure_has_all_that_is_needed_to_act_on_it():
    block = next(block for block in plain(mixed(), width=200).split("\n\n") if block.startswith("FAIL"))
    labels = [line[2:14].strip() for line in block.splitlines()[1:]]
    assert labels == [
        *("MUST", "found", "at", "expected", "actual", "", "Codex", "OpenAI SDK"),
        *("fix", "also in", "cause", "rerun"),
    ]
    assert "also in     usage/cached, usage/again" in block
    assert "cause       usage/counts:total" in block
    assert block.endswith("hopspec check -k usage/total")


def test_each_cause_comes_once_and_the_gravest_first():
    text = plain(mixed())
    assert re.findall(r"^[A-Z]{4,} .*", text, re.MULTILINE) == [
        "FAIL usage/total",
        "WARN stream/names",
        "BLOCKED failover/first",
        "SKIP search/plain, search/failover",
        "KNOWN stream/terminal-event",
    ]
    assert "compaction  refused" in text and "usage     1 passed, 2 failed" in text
    assert text.endswith("This run is partial: 3 of 9 not tested.")


def test_a_requirement_with_several_causes_is_spelled_out_once():
    text = plain(report(row("a/b", must("x"), should(), must("y"))))
    assert re.findall(r"cause +(\S+)", text) == ["usage/counts:x", "usage/counts:y", "stream/event-line"]
    assert (text.count("as above"), text.count("\n  fix")) == (1, 2)


def test_only_verbose_lists_what_passed():
    assert "headers/plain" not in plain(mixed())
    assert "PASS    headers/plain" in plain(mixed(), verbose=True)


@pytest.mark.parametrize("before", ["", "tab\t", "\x1b", "x" * 300])
def test_the_caret_is_under_the_first_difference(before):
    lines = plain(
        report(row("a/b", must(expected=f"{before}A{'-' * 200}", actual=f"{before}B")))
    ).splitlines()
    at = next(n for n, line in enumerate(lines) if line.strip() == "^")
    column = lines[at].index("^")
    assert (lines[at - 2][column], lines[at - 1][column]) == ("A", "B")
    assert max(map(len, lines)) <= 100


def test_the_caret_allows_for_wide_characters():
    assert f"\n{' ' * (14 + 4)}^\n" in plain(report(row("a/b", must(expected="日本A", actual="日本B"))))


@pytest.mark.parametrize(
    ("rows", "codex", "headline"),
    [
        ([row("a/b")], "works", "Conformant: 1 passed."),
        ([row("a/b", should())], "works", "Conformant, apart from warnings: 1 warned."),
        ([row("a/b", must(known="soon"))], "breaks (usage/counts)", "Conformant, apart from known failures"),
        ([row("a/b"), Result("a/c", "blocked")], "works (as far as it was tested)", "Could not judge"),
        ([Result("a/c", "blocked")], "not tested", "Could not judge"),
        ([Result("a/c", "skip")], "not tested", "Could not judge"),
        ([], "not tested", "Could not judge: nothing was run."),
    ],
)
def test_the_verdict_claims_no_more_than_was_tested(rows, codex, headline):
    lines = plain(report(*rows)).split("\n\n")[-1].splitlines()
    assert lines[0] == f"Codex       {codex}"
    assert lines[2].startswith(headline)


def test_a_failure_with_only_a_reason_is_shown():
    assert "FAIL a/b\n  it is required" in plain(report(Result("a/b", "fail", reason="it is required")))


def test_others_text_cannot_drive_the_terminal_or_start_a_line():
    styled = terminal_text(hostile(), verbose=True)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\u202e]", re.sub(r"\x1b\[\d+m", "", styled))
    assert not re.search(r"^\s*::error|^# heading|##\[", unstyle(styled), re.MULTILINE)


def test_one_row_is_explained_in_plain_text():
    sample = mixed()
    rows = {result.id: explain_result(sample, result) for result in sample.results}
    assert rows["usage/total"].startswith("FAIL usage/total\n  MUST") and "\x1b" not in rows["usage/total"]
    assert "usage/counts:total, reported in usage/total" in rows["usage/cached"]
    assert rows["failover/first"] == "BLOCKED failover/first\n  upstream A was never called"


def test_a_short_run_shows_no_progress(capsys):
    with progress.Progress(1) as advance:
        advance(row("a/b"))
    assert capsys.readouterr() == ("", "")


def test_a_long_run_logs_its_progress(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.01)
    monkeypatch.setattr(progress.click, "echo", lambda line, err: lines.put((line, err)))
    with progress.Progress(2) as advance:
        advance(row("a/b", must()))
        line, on_stderr = next(entry for entry in iter(lines.get, None) if "1/2" in entry[0])
    assert on_stderr and line.startswith("hopspec: 1/2 after ") and "failed" not in line
