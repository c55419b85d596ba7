"""Runs `hopspec` as users do."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOPSPEC = [sys.executable, "-m", "hopspec"]


def hopspec(*arguments, cwd, **options):
    done = subprocess.run(
        [*HOPSPEC, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr or "did not start" in done.stderr, done.stderr
    return done


def judged(*arguments, cwd, **options):
    """The finished process, and its JSON report."""
    done = hopspec(*arguments, "--json", "report.json", cwd=cwd, **options)
    assert (cwd / "report.json").exists(), done.stderr
    return done, json.loads((cwd / "report.json").read_text())


def outcomes(report):
    return {row["id"]: row["outcome"] for row in report["results"]}
