"""What xdist's workers do when a run goes wrong."""

from types import SimpleNamespace

import pytest

from hopspec import UsageError
from hopspec.testing.crew import Crew


def worker(basetemp):
    workerinput = {"workercount": 2, "hopspec_dist": "load"}
    return Crew(SimpleNamespace(workerinput=workerinput, getoption=lambda name: basetemp), "suite")


def never():
    pytest.fail("the run was made again")


def test_a_run_whose_worker_died_is_not_made_again(tmp_path):
    def die():
        raise SystemExit

    with pytest.raises(SystemExit):
        worker(tmp_path / "gw0").share([die])
    with pytest.raises(UsageError, match="did not finish"):
        worker(tmp_path / "gw1").share([never])


def test_every_worker_hears_why_a_run_was_refused(tmp_path):
    def refuse():
        raise UsageError("the key was refused")

    for name, run in (("gw0", refuse), ("gw1", never)):
        with pytest.raises(UsageError, match="the key was refused"):
            worker(tmp_path / name).share([run])


def test_a_worker_with_no_shared_folder_runs_nothing():
    with pytest.raises(UsageError, match="--hopspec-shard"):
        worker(None).share([never])
