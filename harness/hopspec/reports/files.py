"""Reports on disk."""

import os
from pathlib import Path

import msgspec

from hopspec.errors import UsageError
from hopspec.requirements import CLIENTS
from hopspec.results import FORMAT, Report
from hopspec_wire.jsontext import dumps

MAX_REPORT_BYTES = 256 << 20
Place = str | os.PathLike[str]


class _Versioned(msgspec.Struct):
    format: int


def write(
    report: Report,
    *,
    json: Place | None = None,
    junit: Place | None = None,
    html: Place | None = None,
    markdown: Place | None = None,
    strict: bool = False,
) -> None:
    """Write the forms for which a path is given. With `strict`, a warning counts as a failure."""
    if json:
        save(json, _json_text(report))
    if junit:
        from hopspec.reports.junit import junit_text

        save(junit, junit_text(report, strict))
    if html:
        from hopspec.reports.page import page_text

        save(html, page_text(report, strict))
    if markdown:
        from hopspec.reports.markdown import markdown_text

        save(markdown, markdown_text(report, strict))


def load(path: Place) -> Report:
    """Read a JSON report. Raises `UsageError` for anything else, and for a newer format."""
    try:
        text = _read(path)
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise UsageError(
                f"{path} has report format {version}, and this hopspec reads {FORMAT}: upgrade it"
            )
        report = msgspec.json.decode(text, type=Report)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a JSON report of hopspec: {error}") from None
    if problem := _dangling(report):
        raise UsageError(f"{path} is not a whole report: {problem}")
    return report


def _read(path: Place) -> str:
    with Path(path).open("rb") as file:
        if len(content := file.read(MAX_REPORT_BYTES + 1)) > MAX_REPORT_BYTES:
            raise UsageError(f"{path} is larger than {MAX_REPORT_BYTES >> 20} MiB, so it is no report")
    return content.decode("utf-8-sig")


def check_writable(path: Place) -> None:
    """Refuse a path now that would lose a finished run later. An existing file is left as it is."""
    target = Path(path)
    try:
        existed = target.exists()
        if existed and not target.is_file() and not target.is_dir():
            return  # Opening and closing a pipe would end its reader.
        target.parent.mkdir(parents=True, exist_ok=True)
        target.open("a").close()
        if not existed:
            target.resolve().unlink()
    except OSError as error:
        raise _unwritable(path, error) from None


def save(path: Place, text: str) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Place, error: OSError) -> UsageError:
    return UsageError(f"cannot write the report {path}: {error.strerror}")


def _json_text(report: Report) -> str:
    return msgspec.json.format(dumps(msgspec.to_builtins(report))).decode() + "\n"


def _dangling(report: Report) -> str:
    for violation in (
        violation for result in report.results for violation in result.violations + result.repeats
    ):
        if violation.requirement not in report.requirements:
            return f"it does not describe the requirement {violation.requirement}"
    for clients in [list(report.clients), *(list(each.clients) for each in report.requirements.values())]:
        if absent := CLIENTS.keys() - set(clients):
            return f"it says nothing of the client {min(absent)}"
    return ""
