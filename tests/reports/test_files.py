import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from hopspec.errors import UsageError
from hopspec.reports import load, write
from hopspec.reports.sides import compare
from hopspec.results import Message
from tests.reports.samples import hostile, mixed


def written(tmp_path, form, report, **options):
    write(report, **{form: tmp_path / "new" / "report"}, **options)
    return (tmp_path / "new" / "report").read_text(encoding="utf-8")


@pytest.mark.parametrize("sample", [mixed(), hostile()])
def test_json_loads_as_it_was_written(tmp_path, sample):
    write(sample, json=tmp_path / "r.json")
    assert load(tmp_path / "r.json") == sample


def test_json_keeps_the_contract(tmp_path):
    report = json.loads(written(tmp_path, "json", mixed()))
    assert (report["format"], report["clients"]) == (1, {"codex": "breaks", "openai-python": "breaks"})
    failed = report["results"][2]
    assert (failed["id"], failed["outcome"]) == ("usage/total", "fail")
    assert failed["violations"][0].keys() >= {"requirement", "message"}


def test_json_loads_after_an_editor_saved_it(tmp_path):
    text = written(tmp_path, "json", sample := mixed())
    (tmp_path / "r.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(tmp_path / "r.json") == sample


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "results": None}, "format 2"),
        ({"results": 1}, "not a JSON report"),
        ({"requirements": {}}, "does not describe the requirement"),
        ({"clients": {}}, "says nothing of the client"),
    ],
)
def test_what_is_no_usable_report_is_refused(tmp_path, change, message):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(written(tmp_path, "json", mixed())) | change))
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "r.json")


@pytest.mark.parametrize("form", ["json", "junit", "html", "markdown"])
def test_every_form_names_the_run_and_what_was_skipped(tmp_path, form):
    text = written(tmp_path, form, sample := mixed())
    for fact in (
        sample.hopspec,
        sample.subject,
        sample.date,
        "search/failover",
        "is not declared",
        "refused",
    ):
        assert fact in text


@pytest.mark.parametrize(("strict", "failures"), [(False, 2), (True, 3)])
def test_junit_fails_what_the_exit_status_fails(tmp_path, strict, failures):
    suite = ElementTree.fromstring(written(tmp_path, "junit", mixed(), strict=strict))[0]
    counts = {"failures": failures, "errors": 1, "skipped": 3, "tests": 9}
    assert {name: int(suite.get(name)) for name in counts} == counts
    tags = ("failure", "error", "skipped", "testcase")
    assert [len(list(suite.iter(tag))) for tag in tags] == list(counts.values())
    assert "hopspec check -k usage/total" in suite.find("*[@name='usage/total']/failure").text


def test_junit_holds_others_text_as_text(tmp_path):
    root = ElementTree.fromstring(written(tmp_path, "junit", hostile()))
    assert "<script>" in root.find(".//failure").get("message")


def test_markdown_holds_others_text_as_text(tmp_path):
    blocks = MarkdownIt("commonmark").enable("table").parse(written(tmp_path, "markdown", hostile()))
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(word in token.content for token in inline if token.type == "text" for word in ("@", "://"))
    assert [block.tag for block in blocks if block.type in ("html_block", "heading_open")].count("h1") == 1
    assert not any(block.type == "html_block" for block in blocks)


def marked(left, right):
    rows = compare(left, right)
    return [
        ["".join(text for text, mark in cell if mark) for cell in row[:2]] for row in rows if row[0] != row[1]
    ]


def test_side_by_side_marks_only_what_differs():
    sent = Message("POST", [("b", "1"), ("a", "x")], '{"model":"alias","tier":["a,}",{}],"n":1}')
    received = Message("POST", [("A", "x")], '{"n":1,"model":"real"}')
    assert marked(sent, received) == [
        ["b: 1", ""],
        ['"model":"alias"', '"model":"real"'],
        ['"tier":["a,}",{}]', ""],
    ]
    assert [row.left for row in compare(sent, received, "tier") if row.focus] == [
        [('"tier":["a,}",{}]', True)]
    ]


def test_side_by_side_marks_members_that_only_changed_places():
    left, right = (Message("200", [], f"data: {{{inner}}}") for inner in ('"a":1,"b":2', '"b":2,"a":1'))
    assert marked(left, right) == [['"a":1,"b":2', '"b":2,"a":1']]


def test_side_by_side_lines_events_up_and_folds_the_same():
    frames = [f'data: {{"type":"t{n}"}}\n\n' for n in range(40)]
    left, right = Message("200", [], "".join(frames)), Message("200", [], "".join(frames[:20] + frames[21:]))
    assert marked(left, right) == [[frames[20].strip(), ""]]
    notes = [row.note for row in compare(left, right) if row.note]
    assert notes == ["body", "16 identical events", "15 identical events"]
    assert [row.right for row in compare(left, right, line=21) if row.focus] == [
        [(frames[10].strip(), False)]
    ]


def test_an_endless_file_and_an_undescribed_repeat_are_refused(tmp_path, monkeypatch):
    report = mixed()
    report.results[3].repeats[0].requirement = "other/rule"
    write(report, json=tmp_path / "report")
    with pytest.raises(UsageError, match="does not describe the requirement other/rule"):
        load(tmp_path / "report")
    monkeypatch.setattr("hopspec.reports.files.MAX_REPORT_BYTES", 1 << 20)
    with pytest.raises(UsageError, match="larger than 1 MiB"):
        load("/dev/zero")
