"""Every form of a report. Each reads a `Report` and nothing else, and shows others' text only as text."""

from hopspec.reports.files import load, write
from hopspec.reports.terminal import explain_result, terminal_text

__all__ = ["explain_result", "load", "terminal_text", "write"]
