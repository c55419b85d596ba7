"""JUnit XML: one test case a scenario. A report that would exit 0 has no failure and no error."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hopspec.reports.excerpts import flat
from hopspec.reports.summary import Summary, theme_of
from hopspec.reports.terminal import explain_result
from hopspec.results import Report, Result

_ELEMENTS = {"fail": "failure", "blocked": "error", "error": "error", "skip": "skipped", "known": "skipped"}


def junit_text(report: Report, strict: bool) -> str:
    elements = _ELEMENTS | ({"warn": "failure"} if strict else {})
    counts = Counter(elements.get(result.outcome) for result in report.results)
    totals = {
        "name": flat(f"hopspec {report.command}: {report.subject}"),
        "tests": str(len(report.results)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "time": f"{report.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(counts["skipped"]), timestamp=flat(report.date))
    properties = SubElement(suite, "properties")
    for name, value in _properties(report).items():
        SubElement(properties, "property", name=flat(name), value=flat(value))
    for result in report.results:
        suite.append(_case(report, result, elements.get(result.outcome)))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _properties(report: Report) -> dict[str, str]:
    return {
        "hopspec": report.hopspec,
        "subject": report.subject,
        "partial": str(report.partial).lower(),
        **{client.name: client.verdict for client in Summary(report).clients},
        **report.facts,
        **report.capabilities,
    }


def _case(report: Report, result: Result, element: str | None) -> Element:
    group = "lint" if report.command == "lint" else theme_of(result.id)
    case = Element("testcase", classname=flat(group), name=flat(result.id), time=f"{result.seconds:.3f}")
    if element:
        new = [violation for violation in result.violations if not violation.known]
        first = min(new, key=lambda violation: violation.level, default=None)  # MUST sorts before SHOULD.
        known = next((violation.known for violation in result.violations), "")
        message = first.message if first and element == "failure" else result.reason or known
        verdict = SubElement(case, element, message=flat(message))
        if element != "skipped":
            verdict.set("type", flat(first.requirement) if first else result.outcome)
            verdict.text = explain_result(report, result)
    elif result.violations or result.repeats:
        SubElement(case, "system-out").text = explain_result(report, result)
    return case
