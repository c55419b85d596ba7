from hopspec.checks.request import ACCEPTED, FIELDS_KEPT, FORM_KEPT
from hopspec.results import Report, Result, Violation, outcome_of
from hopspec.settle import fold_repeats, settle
from hopspec.text import Redactor, around, printable


def row(id, *found, about="other/thing", stopped=False):
    violations = [Violation.of(requirement, "", detail=detail, general=True) for requirement, detail in found]
    return Result(id, outcome_of(violations), violations, requirement=about, stopped=stopped)


def outcomes(rows, known=None, whole=True):
    return [result.outcome for result in settle(rows, known or {}, whole=whole)]


def dropped(field="tier"):
    return FIELDS_KEPT, field


def test_one_cause_is_reported_once_in_the_row_that_is_about_it():
    rows = [row("a/1", dropped()), row("b/1", dropped(), about=FIELDS_KEPT.id), row("c/1", dropped("other"))]
    assert outcomes(rows) == ["pass", "fail", "fail"]
    assert rows[0].repeats[0].reported_in == "b/1"
    assert [result.outcome for result in fold_repeats(rows)] == ["pass", "fail", "fail"]


def test_a_row_that_a_repeat_stopped_is_not_a_pass():
    def rows():
        return [row(id, (ACCEPTED, "400"), stopped=True) for id in ("a/1", "a/2")]

    assert outcomes(rows()) == ["fail", "blocked"]
    assert outcomes(rows(), {"a/1": "why"}) == ["known", "known"]


def test_a_known_cause_hides_no_other():
    rows = [row("a/1", dropped("input[x]")), row("a/2", dropped("input[y]"))]
    assert outcomes(rows, {"request/fields-kept:input[x]": "why"}) == ["known", "fail"]


def test_a_known_cause_that_is_gone_fails_only_a_whole_run():
    known = {"request/fields-kept:tier": "why"}
    assert outcomes([row("a/1")], known, whole=False) == ["pass"]
    assert outcomes([row("a/1")], known) == ["pass", "fail"]


def test_exit_statuses():
    def status(*rows, strict=False):
        return Report.of("check", "x", list(rows)).exit_status(strict)

    warned, blocked = row("a/1", (FORM_KEPT, "")), Result("a/2", "blocked")
    assert [status(warned), status(warned, strict=True), status(blocked)] == [0, 1, 2]
    assert [status(blocked, row("a/3", dropped())), status(Result("a/4", "skip"))] == [1, 0]


def test_a_key_that_an_excerpt_cut_short_is_still_removed():
    key = "sk-0123456789abcdefghijklmnopqrstuvwxyz"
    assert Redactor([key]).text(around(f"Bearer {key}", 0, after=30)) == "Bearer [key]…"


def test_control_characters_stay_text():
    assert printable("\x1b[2J\u202e\ud83d") == "\\x1b[2J\\u202e\\ud83d"
