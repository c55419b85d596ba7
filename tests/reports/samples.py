"""Reports to render."""

from click.testing import CliRunner

from hopspec.checks.stream import EVENT_LINE, TERMINAL_EVENT, USAGE_COUNTS
from hopspec.cli import main
from hopspec.results import Leg, Message, Report, Result, Transcript, Violation, outcome_of

HOSTILE = (
    "<script>document.title='run'</script><img src=x> \x1b[2J\x07\x00\u202e ]]> \"'&amp; `` ``` "
    "[link](http://127.0.0.1/) @someone |cell|\n# heading\n::error::forged ##[error]"
)


def hopspec(*arguments, input=None):
    run = CliRunner().invoke(main, [str(argument) for argument in arguments], input=input)
    assert run.exception is None or isinstance(run.exception, SystemExit), run.exception
    return run


def must(detail="", **evidence):
    return Violation.of(USAGE_COUNTS, "A count is missing.", detail=detail, **evidence)


def should(**evidence):
    return Violation.of(EVENT_LINE, "No line names the event.", **evidence)


def row(id, *violations, **fields):
    return Result(
        id, outcome_of(list(violations)), list(violations), rerun=f"hopspec check -k {id}", **fields
    )


def report(*results, subject="my-gateway", **fields):
    return Report.of("check", subject, list(results), **fields)


def transcript(sent, received):
    request = Message("POST /v1/responses", [("accept", "*/*")], '{"model":"alias"}')
    upstream = Leg("upstream A", request, Message("200", [], sent))
    return Transcript(Leg("gateway", request, Message("200", [], received)), [upstream])


def mixed():
    """Every outcome, with one cause that shows in three rows."""
    evidence = {
        "expected": '{"total":150}',
        "actual": '{"total":1.5}',
        "where": "usage",
        "line": 3,
        "exchange": 0,
    }
    return report(
        row("headers/plain"),
        row("stream/names", should(actual="data: {}")),
        row(
            "usage/total", must("total", **evidence), exchanges=[transcript('{"total":150}', '{"total":1.5}')]
        ),
        row("usage/cached", repeats=[must("total", reported_in="usage/total")]),
        row("usage/again", must("total")),
        row("stream/end", Violation.of(TERMINAL_EVENT, "It just ends.", known="fixed in 2.0")),
        Result("search/plain", "skip", reason="`search` is not declared"),
        Result("search/failover", "skip", reason="`search` is not declared"),
        Result("failover/first", "blocked", reason="upstream A was never called"),
        facts={"profile": "semantic"},
        capabilities={"compaction": "refused"},
    )


def hostile():
    """Others' text in every place that can hold it."""
    text = HOSTILE
    violation = Violation.of(
        USAGE_COUNTS, text, detail=text, where=text, expected=text, actual=f"x{text}", line=1
    )
    message = Message(text, [(text, text)], text, text)
    two_sided = Transcript(Leg(text, message, message), [Leg(text, Message("GET"), None)])
    return report(
        Result(text, "fail", [violation], rerun=text, exchanges=[two_sided]),
        row("a/alone", must(text * 2, line=1), exchanges=[Transcript(Leg(text, message, message))]),
        row("a/known", must(known=text)),
        Result("a/error", "error", reason=text),
        subject=text,
        facts={text: text},
        capabilities={text: text},
    )
