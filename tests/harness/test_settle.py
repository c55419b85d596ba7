from hopspec.checking import choose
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
    assert outcomes(rows(), {"request/accepted:400": "why"}) == ["known", "known"]


def test_a_known_scenario_covers_its_repeats_but_no_other_refusal():
    assert outcomes([row("a/1", dropped()), row("a/2", dropped())], {"a/1": "why"}) == ["known", "pass"]
    refused = [row(id, (ACCEPTED, "400"), stopped=True) for id in ("a/1", "a/2", "a/3")]
    assert outcomes(refused, {"a/1": "why"}) == ["known", "fail", "blocked"]


def test_a_skipped_row_does_not_swallow_a_warning():
    rows = [row("a/1", (FORM_KEPT, "")), row("a/2", (FORM_KEPT, ""))]
    rows[0].outcome = "skip"
    assert outcomes(rows) == ["skip", "warn"]


def test_a_known_requirement_that_only_a_slow_scenario_tests_is_not_stale():
    usual = {scenario.requirement.id for scenario in choose()}
    slow = next(s.requirement.id for s in choose(slow=True) if s.requirement.id not in usual)
    assert outcomes([row("a/1")], {slow: "why"}) == ["pass"]


def test_a_flaky_entry_may_pass_or_fail():
    rows = settle(
        [row("a/1"), row("a/2", dropped())], {"a/1": "x", "a/2": "y"}, whole=True, flaky=["a/1", "a/2"]
    )
    assert [result.outcome for result in rows] == ["pass", "known"]


def test_no_client_is_said_to_work_on_too_little():
    def codex(*outcomes):
        return Report.of("check", "x", [Result("a/1", outcome) for outcome in outcomes]).clients["codex"]

    assert [codex(), codex("skip"), codex("blocked"), codex("pass", "blocked", "error")] == [None] * 4
    assert [codex("pass", "skip", "skip"), codex("pass", "pass", "blocked")] == ["works"] * 2


def test_a_known_cause_hides_no_other():
    rows = [row("a/1", dropped("input[x]")), row("a/2", dropped("input[y]"))]
    assert outcomes(rows, {"request/fields-kept:input[x]": "why"}) == ["known", "fail"]


def test_a_known_cause_that_is_gone_fails_only_a_whole_run():
    known = {"request/fields-kept:tier": "why"}
    id = next(scenario.id for scenario in choose() if scenario.requirement is FIELDS_KEPT)
    assert outcomes([row(id)], known, whole=False) == ["pass"]
    assert outcomes([row(id)], known) == ["pass", "fail"]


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
