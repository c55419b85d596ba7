"""Shares runs among pytest-xdist's workers, none of which knows in advance which tests it will get.

The first test of a suite that a worker meets takes up whichever of the suite's runs nobody has begun, and
then waits for the rest. So each run is made once, and every worker ends up with every row.
"""

import fcntl
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import pytest

from hopspec import reports
from hopspec.errors import UsageError
from hopspec.results import Report

Run = Callable[[], Report]
_SPREADING = ("load", "loadgroup", "worksteal")  # Other modes give all of a suite's tests to one worker.


class Crew:
    def __init__(self, config: pytest.Config, suite: str) -> None:
        self._config, self._name = config, sha256(suite.encode()).hexdigest()[:16]
        self._worker = getattr(config, "workerinput", {})
        self.size: int = self._worker["workercount"] if self._worker.get("hopspec_dist") in _SPREADING else 1

    def share(self, runs: Sequence[Run]) -> list[Report]:
        if not self._worker:
            return [run() for run in runs]
        if not (own := self._config.getoption("basetemp")):
            raise UsageError("xdist workers on other machines cannot share a run; use --hopspec-shard")
        stems = [Path(own).parent / f"hopspec-{self._name}-{number}" for number in range(len(runs))]
        for wait in (False, True):
            for stem, run in zip(stems, runs, strict=True):
                _make_once(stem, run, wait=wait)
        return [_outcome(stem) for stem in stems]


def _make_once(stem: Path, run: Run, *, wait: bool) -> None:
    with stem.with_suffix(".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return
        trouble = stem.with_suffix(".txt")
        if trouble.exists():
            return
        # Written first: a run whose worker dies may have spent a vendor's money, and is not made again.
        trouble.write_text("the xdist worker that made the run did not finish it")
        try:
            reports.write(run(), json=stem.with_suffix(".json"))
        except UsageError as error:
            trouble.write_text(str(error), encoding="utf-8", errors="backslashreplace")


def _outcome(stem: Path) -> Report:
    if not stem.with_suffix(".json").exists():
        raise UsageError(stem.with_suffix(".txt").read_text(encoding="utf-8"))
    return reports.load(stem.with_suffix(".json"))
