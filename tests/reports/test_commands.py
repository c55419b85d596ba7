"""`hopspec compare` and `hopspec merge`."""

import itertools
import re
from pathlib import Path

import pytest

from hopspec.reports import load, write
from hopspec.results import Result
from tests.reports.samples import hopspec, hostile, mixed, must, report, row, should

PASSED, OTHER = row("a/b"), row("a/c")
BLOCKED = Result("a/b", "blocked", reason="no answer")


@pytest.fixture
def saved(tmp_path):
    paths = (tmp_path / f"{number}.json" for number in itertools.count())

    def save(report):
        write(report, json=(path := next(paths)))
        return path

    return save


@pytest.mark.parametrize(
    ("old", "new", "status", "said"),
    [
        ([PASSED], [PASSED], 0, "No regression."),
        ([PASSED], [row("a/b", must())], 1, "Codex       works before, breaks now"),
        ([PASSED], [row("a/b", should())], 0, "WARN a/b"),
        ([PASSED], [row("a/b", must(known="accepted"))], 0, "KNOWN a/b"),
        ([row("a/b", must(known="accepted"))], [row("a/b", must())], 0, "No regression."),
        ([row("a/b", must())], [PASSED], 0, "fixed       usage/counts"),
        ([row("a/b", must("x"))], [row("a/b", must("x"), must("y"))], 1, "usage/counts:y"),
        (
            [row("a/b", must()), OTHER],
            [row("a/b", must()), row("a/c", repeats=[must()])],
            1,
            "new in      a/c",
        ),
        (
            [row("a/b", must()), row("a/c", repeats=[must()])],
            [row("a/b", repeats=[must()]), row("a/c", must())],
            0,
            "No regression.",
        ),
        ([PASSED], [PASSED, row("a/c", must())], 1, "now tested  a/c"),
        ([row("a/b", must()), OTHER], [BLOCKED, OTHER], 2, "not retested  a/b"),
        ([PASSED, OTHER], [OTHER], 2, "Could not judge"),
    ],
)
def test_compare_tells_regressions_from_other_changes(saved, old, new, status, said):
    run = hopspec("compare", saved(report(*old)), saved(report(*new)))
    assert (run.exit_code, said in run.output) == (status, True), run.output


def test_a_new_warning_is_a_regression_when_strict(saved):
    assert (
        hopspec("compare", "--strict", saved(report(PASSED)), saved(report(row("a/b", should())))).exit_code
        == 1
    )


def test_the_matrix_has_a_column_for_each_subject(saved, tmp_path):
    subjects = report(row("usage/total"), subject="nginx"), mixed(), report(BLOCKED, subject="down")
    files = "--markdown", tmp_path / "m.md", "--html", tmp_path / "m.html"
    run = hopspec("compare", *map(saved, subjects), *files)
    rows = [line.split() for line in run.output.splitlines()]
    assert run.exit_code == 0 and rows[0] == ["Clients", "nginx", "my-gateway", "down"]
    assert ["Codex", "works", "breaks", "not", "tested"] in rows
    assert ["stream", "-", "0/2", "-"] in rows  # A known failure is not a pass.
    assert "| usage | 1/1 | 1/3 | - |" in (tmp_path / "m.md").read_text()
    assert "<td>usage/total</td>" in (tmp_path / "m.html").read_text()


def test_the_matrix_holds_others_text_as_text(saved, tmp_path):
    run = hopspec(
        "compare", "--matrix", "-v", saved(hostile()), saved(mixed()), "--html", tmp_path / "m.html"
    )
    assert "\x07" not in run.output and "<img" not in (tmp_path / "m.html").read_text()


def shard(name, *rows, **facts):
    return report(*rows, partial=True, facts={"shard": name, "profile": "semantic", **facts})


def test_merge_reports_a_cause_once_across_shards(saved, tmp_path):
    first, second = (shard(f"{n}/2", row(f"a/{n}", must(general=True))) for n in (1, 2))
    run = hopspec("merge", saved(second), saved(first), "--json", tmp_path / "all.json")
    merged = load(tmp_path / "all.json")
    assert run.exit_code == 1 and "also in     a/2" in run.output
    assert [(len(result.violations), len(result.repeats)) for result in merged.results] == [(1, 0), (0, 1)]
    assert (merged.partial, merged.facts, merged.clients["codex"]) == (
        False,
        {"profile": "semantic"},
        "breaks",
    )


def test_shards_of_a_selection_stay_partial(saved):
    run = hopspec("merge", saved(shard("1/1", PASSED, selection="-k a/b")))
    assert run.exit_code == 0 and "partial" in run.output


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ([report(PASSED), report(OTHER, subject="nginx")], "different subjects"),
        ([report(PASSED), report(PASSED, OTHER)], "overlap in a/b"),
        ([shard("1/3", PASSED), shard("3/3", OTHER)], "only 1/3, 3/3"),
    ],
)
def test_merge_refuses_what_is_not_one_whole_run(saved, parts, said):
    run = hopspec("merge", *map(saved, parts))
    assert run.exit_code == 2 and said in run.stderr


@pytest.mark.parametrize(("command", "option"), [("merge", "--json"), ("compare", "--html")])
def test_an_input_is_never_overwritten(saved, command, option):
    path = saved(sample := report(PASSED))
    assert hopspec(command, path, option, path).exit_code == 2
    assert load(path) == sample


def test_the_commands_of_the_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    inputs = {
        "before": mixed(),
        "after": mixed(),
        "shard-1": shard("1/2", PASSED),
        "shard-2": shard("2/2", OTHER),
    }
    for name, sample in inputs.items():
        write(sample, json=f"{name}.json")
    commands = re.findall(r"^hopspec (.*)", page, re.MULTILINE)
    assert [hopspec(*command.split()).exit_code for command in commands] == [0, 0, 0]
    assert all(Path(name).is_file() for name in ("matrix.html", "matrix.md", "report.html"))
