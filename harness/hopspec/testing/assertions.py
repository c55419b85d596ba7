"""The harness's checks, as assertions for a test of your own."""

from collections.abc import Iterable, Iterator, Sequence

from hopspec.checks.jsondiff import parse_object
from hopspec.checks.stream import check_stream
from hopspec.reports.excerpts import excerpt_lines, flat
from hopspec.requirements import REQUIREMENTS
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec_mock import Request
from hopspec_wire.jsontext import Json, dumps

_MOST_SHOWN = 10


def assert_valid_stream(
    body: bytes | Iterable[bytes], *, strict: bool = False, finished: bool = True
) -> None:
    """Fail if a Responses stream, given whole or in chunks, breaks a MUST; with `strict`, also a SHOULD.

    `finished=False` allows a stream that was cut short.
    """
    __tracebackhide__ = True
    if isinstance(body, str):
        raise TypeError("give the stream's bytes: decoding to text can hide a fault")
    found = check_stream(
        bytes(body) if isinstance(body, bytes | bytearray) else b"".join(body), finished=finished
    )
    _refuse("The stream is not valid.", [each for each in found if strict or each.level == "MUST"])


def assert_forwarded(
    sent: bytes | Json, received: Request | bytes, *, model: str | None = None, transparent: bool = True
) -> None:
    """Fail unless the upstream got the body that was sent, unchanged but for `model`.

    `model` is the name that the upstream should get; by default any will do. `transparent=False` allows
    what the `semantic` profile does, such as another order of keys.
    """
    __tracebackhide__ = True
    from hopspec.checks.request import request_faults

    before = _object("The body that was sent", dumps(sent) if isinstance(sent, dict) else sent)
    after = _object("What the upstream got", received.body if isinstance(received, Request) else received)
    if model or ("model" in before and "model" in after):
        before["model"] = model or after["model"]
    violations = [
        Violation.of(requirement, f"{difference.sentence()}.", **difference.evidence())
        for difference, requirement in request_faults(before, after, transparent=transparent, renamed={})
        if requirement.level == "MUST"
    ]
    _refuse("The request was changed on its way to the upstream.", violations)


def _object(what: str, body: bytes) -> Json:
    __tracebackhide__ = True
    if (parsed := parse_object(body)) is None:
        raise AssertionError(f"{what} is no JSON object: {one_line(body) or '(empty)'}")
    return parsed


def _refuse(headline: str, violations: Sequence[Violation]) -> None:
    __tracebackhide__ = True
    if violations:
        blocks = ["\n".join(_lines(violation)) for violation in violations[:_MOST_SHOWN]]
        more = [f"... and {len(violations) - _MOST_SHOWN} more"] * (len(violations) > _MOST_SHOWN)
        raise AssertionError("\n".join([headline, *blocks, *more]))


def _lines(violation: Violation) -> Iterator[str]:
    yield f"{violation.level} {violation.requirement}: {flat(violation.message)}"
    place = ", ".join(
        filter(None, (f"line {violation.line}" if violation.line else "", flat(violation.where)))
    )
    fields = [("at", place), *excerpt_lines(violation, 110), ("fix", REQUIREMENTS[violation.requirement].fix)]
    yield from (f"  {label:10}{text}" for label, text in fields if text)
