"""One HTML page that needs nothing else, and that its own policy forbids to load anything."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from hopspec.reports.excerpts import flat, is_contrast
from hopspec.reports.sides import Cell, Pair, pairs_of
from hopspec.reports.summary import OUTCOMES, Cause, Summary, gravest, tally, theme_of
from hopspec.results import Report, Violation
from hopspec.text import first_difference, printable

_CODE = re.compile(r"`([^`]+)`")


def page_text(report: Report, strict: bool) -> str:
    return render("report.html", report=report, summary=Summary(report, strict), outcomes=OUTCOMES)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "prose": _prose,
        "tally": tally,
        "gravest": gravest,
        "theme": theme_of,
        "excerpts": _excerpts,
        "exchange": _exchange,
    }
    assets = files(__package__) / "templates"
    style, script = ((assets / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    return environment.get_template(template).render(
        style=Markup(style), script=Markup(script), policy=policy, **values
    )


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _prose(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(printable(text)))))


def _excerpts(violation: Violation) -> list[tuple[str, Cell]]:
    """Each side that there is. With two, what lies between their common start and end is marked."""
    sides = {"expected": flat(violation.expected), "actual": flat(violation.actual)}
    if not is_contrast(violation):
        return [(label, [(text, False)]) for label, text in sides.items() if text]
    start = first_difference(*sides.values())
    tail = first_difference(*(text[start:][::-1] for text in sides.values()))
    return [
        (
            label,
            [
                (text[:start], False),
                (text[start : len(text) - tail], True),
                (text[len(text) - tail :], False),
            ],
        )
        for label, text in sides.items()
    ]


def _exchange(cause: Cause) -> list[Pair]:
    """The exchange that the violation names, or else the scenario's last."""
    exchanges, index = cause.result.exchanges, cause.violation.exchange
    if index is None:
        index = len(exchanges) - 1
    return pairs_of(exchanges[index], cause.violation) if 0 <= index < len(exchanges) else []
