"""The GitHub Action's judging step, run as a runner would run it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.plugin.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEP = next(step for step in ACTION["runs"]["steps"] if step.get("id") == "judge")


@pytest.fixture
def action(project, tmp_path):
    def run(**given):
        inputs = {name: entry["default"] for name, entry in ACTION["inputs"].items()} | given
        named = {
            name: re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", value) for name, value in STEP["env"].items()
        }
        env = {name: inputs[found[1]] for name, found in named.items() if found}
        env |= {
            "HOPSPEC_PROGRAM": str(Path(sys.executable).with_name("hopspec")),
            "RUNNER_TEMP": str(tmp_path),
        }
        files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEP["run"]]
        done = subprocess.run(shell, cwd=project.folder, env=project.env | env | files, capture_output=True)
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        assert outputs["status"] == str(done.returncode)
        return done.returncode, files["GITHUB_STEP_SUMMARY"].read_text(), Path(outputs["reports"])

    return run


def test_a_violation_fails_the_step_and_keeps_the_reports(action):
    target = str(ROOT / "examples/rebuilding_gateway/hopspec.toml")
    status, summary, reports = action(target=target, args="-k\n'compaction/trigger'")
    assert status == 1
    assert "trigger-kept" in summary.replace("\\", "")
    assert {path.suffix for path in reports.iterdir()} == {".json", ".xml", ".html", ".md", ".log"}


def test_a_vendor_gets_the_key_and_no_report_does(action, mock_upstream):
    mock_upstream.key = "sk-0123456789abcdef0123"
    given = {"url": mock_upstream.base_url, "model": "m", "api-key": mock_upstream.key}
    status, _, reports = action(command="certify", args="-k tools --header 'x-note: a $(b) *'", **given)
    assert status == 0
    assert mock_upstream.requests[0].header("x-note") == "a $(b) *"
    assert not any(mock_upstream.key in path.read_text() for path in reports.iterdir())


def test_a_run_that_could_not_judge_says_so(action):
    status, summary, _ = action(target="absent.toml")
    assert (status, "made no report" in summary) == (2, True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflow_and_its_use_of_the_action():
    done = subprocess.run(["actionlint"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
