import json
import shlex

from tests.harness.cli import ROOT, hopspec, judged, outcomes


def test_a_failure_is_shrunk_saved_and_replayed(tmp_path):
    target = ROOT / "examples/rebuilding_gateway/hopspec.toml"
    done, report = judged("fuzz", target, "--seed", 1, "--examples", 3, "-k", "fuzz/request", cwd=tmp_path)
    assert done.returncode == 1
    row = report["results"][0]
    command = shlex.split(row["rerun"])
    case = json.loads((tmp_path / command[-1]).read_text())["case"]
    assert set(case) in ({"fields"}, {"input"})
    assert len(json.dumps(case)) < 60
    again, replayed = judged(*command[1:], cwd=tmp_path)
    assert (again.returncode, replayed["results"][0]["violations"][0]["detail"]) == (
        1,
        row["violations"][0]["detail"],
    )


def test_the_reference_gateway_survives(tmp_path):
    done, report = judged("fuzz", "--seed", 1, "--examples", 25, "--strict", cwd=tmp_path)
    assert (done.returncode, report["facts"]["examples"]) == (0, "75"), done.stdout
    assert set(outcomes(report).values()) == {"pass"}


def test_a_wrong_file_is_refused(tmp_path):
    (tmp_path / "x.json").write_text('{"format": 2, "case": {}}')
    done = hopspec("fuzz", "--replay", "x.json", cwd=tmp_path)
    assert (done.returncode, "its format is 2" in done.stderr) == (2, True)
