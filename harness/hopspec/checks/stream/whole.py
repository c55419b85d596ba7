"""A response that was not streamed."""

from hopspec.checks.stream import response_rules as rules
from hopspec.checks.stream.fields import fault, kind_of, objects, quoted
from hopspec.checks.stream.findings import Findings
from hopspec.checks.stream.shapes import UNREAD, check_ending, check_envelope, check_output, check_unique
from hopspec.checks.stream.usage import check_usage
from hopspec.results import Violation
from hopspec_wire.jsontext import Json, loads
from hopspec_wire.sse import BOM


def check_response(body: bytes, *, excluded: bool = False) -> list[Violation]:
    """The violations in the body of a successful reply to a request without `stream`."""
    found = Findings()
    found.raw = body = body.removeprefix(BOM)
    try:
        response = loads(body)
        if problem := _not_a_response(response):
            found.note(rules.IS_JSON, problem)
        else:
            _check(response, found, excluded)
    except (ValueError, RecursionError):  # What could only just be parsed may be too deep to compare.
        streamed = body.lstrip().startswith((b"event:", b"data:"))
        found.note(rules.IS_JSON, "The body is an event stream." if streamed else "The body is not JSON.")
    return found.violations()


def _not_a_response(value: object) -> str:
    if not isinstance(value, dict):
        return f"The body is {kind_of(value)}, not an object."
    if "output" in value or value.get("object") == "response":
        return ""
    if "choices" in value:
        return "The body is a Chat completion."
    return "The body is an error, sent as a success." if "error" in value else "The body has no `output`."


def _check(response: Json, found: Findings, excluded: bool) -> None:
    status = response.get("status")
    completed = status in ("completed", None)
    check_envelope(response, found, excluded=excluded)
    if problem := fault(response, "id", str):
        found.note(rules.RESPONSE_ID, f"The response's `id` {problem}.", "id", field="id", codex=UNREAD)
    if completed and (problem := fault(response, "output", list)):
        message = f"The status is {quoted(status)}, but `output` {problem}."
        found.note(rules.IS_JSON, message, "output", field="output")
        found.withdraw(rules.RESPONSE_FIELDS, "output")
    if status in ("completed", "incomplete", "failed"):
        check_ending(response, status, found, codex=UNREAD)
    check_output(response, found, whole=completed)
    items = objects(response, "output")
    seen: dict[tuple[str, str], Json] = {}
    for item in items:
        check_unique(item, seen, found, streamed=False)
    check_usage(response, found, produced=bool(items) and (completed or status == "incomplete"), codex=UNREAD)
