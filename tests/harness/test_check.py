import os
import re
import shlex

import pytest

from tests.harness.cli import ROOT, hopspec, judged, outcomes

EXAMPLE = ROOT / "examples/rebuilding_gateway"


def example_with(folder, known):
    (folder / "gateway.py").write_text((EXAMPLE / "gateway.py").read_text())
    (folder / "t.toml").write_text(f"{(EXAMPLE / 'hopspec.toml').read_text()}\n[known_failures]\n{known}\n")
    return "t.toml"


def test_the_reference_gateway_passes_everything_strictly(tmp_path):
    done, report = judged("check", "--strict", "--client", "codex", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert set(outcomes(report).values()) == {"pass"}
    assert (report["format"], report["clients"]) == (1, {"codex": "works", "openai-python": "works"})
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_the_example_fails_and_its_rerun_command_fails_alike(tmp_path):
    done, report = judged("check", EXAMPLE / "hopspec.toml", "-k", "compaction/trigger", cwd=tmp_path)
    assert (done.returncode, report["clients"]["codex"]) == (1, "breaks")
    (row,) = report["results"]
    assert [(v["requirement"], v["where"]) for v in row["violations"]] == [
        ("compaction/trigger-kept", "$.input[2]")
    ]
    assert "context limit" in done.stdout
    assert hopspec(*shlex.split(row["rerun"])[1:], cwd=tmp_path).returncode == 1


def test_a_known_failure_is_excused_until_it_passes(tmp_path):
    target = example_with(tmp_path, '"compaction/trigger" = "next release"\n"request/model-mapped" = "stale"')
    done, report = judged(
        "check", target, "-k", "compaction/trigger", "-k", "search/standalone", cwd=tmp_path
    )
    assert (done.returncode, report["partial"]) == (0, True)
    assert outcomes(report) == {"compaction/trigger": "known", "search/standalone": "skip"}
    target = example_with(tmp_path, '"stream/unknown-event" = "stale"')
    done, report = judged("check", target, "-k", "stream/unknown-event", cwd=tmp_path)
    assert done.returncode == 1
    assert report["results"][0]["violations"][0]["requirement"] == "known-failures/still-fails"


def test_init_writes_a_target_that_passes_and_overwrites_nothing(tmp_path):
    assert hopspec("init", cwd=tmp_path).returncode == 0
    assert (
        hopspec(
            "check", "hopspec.toml", "--strict", "-k", "failover/after*", "-k", "affinity", cwd=tmp_path
        ).returncode
        == 0
    )
    again = hopspec("init", cwd=tmp_path)
    assert (again.returncode, "exists already" in again.stderr) == (2, True)


@pytest.mark.parametrize("option", ["--json", "--log"])
def test_the_target_file_is_never_overwritten(tmp_path, option):
    (tmp_path / "t.toml").write_text(text := "command = ['true']")
    assert "would overwrite" in hopspec("check", "t.toml", option, "./t.toml", cwd=tmp_path).stderr
    assert (tmp_path / "t.toml").read_text() == text


def test_no_key_of_a_target_reaches_a_report_or_the_log(tmp_path):
    script = f"echo $OUTER_TOKEN $INNER_KEY {{{{ client_keys[0] }}}}; exec {{{{ python }}}} {EXAMPLE / 'gateway.py'}"
    (tmp_path / "t.toml").write_text(
        f"command = ['sh', '-c', '{script}']\n[env]\nINNER_KEY = 'marked-inner'\n[headers]\nx-token = 'marked-header'"
    )
    options = ["-k", "compaction/trigger", "--log", "log", "--html", "h", "--junit", "j", "--markdown", "m"]
    done, _ = judged(
        "check", "t.toml", *options, cwd=tmp_path, env=os.environ | {"OUTER_TOKEN": "marked-outer"}
    )
    written = done.stdout + "".join(
        (tmp_path / name).read_text() for name in ("report.json", "log", "h", "j", "m")
    )
    assert "[key] [key] [key]" in written
    assert not re.search("marked-(inner|outer|header)|sk-[0-9a-f]{12}", written)


def test_shards_cover_the_selection_once(tmp_path):
    shares = [
        outcomes(judged("check", "-k", "request", "--shard", f"{n}/2", cwd=tmp_path)[1]) for n in (1, 2)
    ]
    listed = [
        line.split()[0]
        for line in hopspec("list", "-k", "request", cwd=tmp_path).stdout.splitlines()
        if "--slow" not in line
    ]
    assert sorted([*shares[0], *shares[1]]) == listed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('comand = ["x"]', "unknown key `comand`; did you mean `command`"),
        ('command = "x"', "Expected `array`"),
        (
            'command = ["x"]\nprofile = "Transparent"',
            "unknown value `Transparent` in `profile`; did you mean `transparent`",
        ),
        ('command = ["x"]\n[env]\nA = "1"\nPORT = 1', "got `int` - at `env.PORT`"),
        ('command = ["x"]\n[headers]\n"a b" = "1"', "`a b` is not a valid header"),
        ('command = ["x"]\nbase_url = "http://127.0.0.1:99999/v1"', "`base_url` must look like"),
        ('name = "x"', "`command` is missing"),
        ("command = [", "t.toml: Invalid"),
        ('command = ["x"]\nfeatures = ["failovr"]', "did you mean `failover`"),
        ('command = ["x"]\n[known_failures]\n"headers/cokies" = "why"', "did you mean `headers/cookies`"),
        ('command = ["x"]\n[known_failures]\n"headers/cookies" = ""', "needs a reason"),
        ('command = ["x"]\n[known_failures]\n"compaction/trigger:x" = "why"', "names no requirement"),
        ('command = ["x"]\nflaky = ["headers/cookies"]', "is not under `known_failures`"),
        ('command = ["true"]', "stay in the foreground"),
        ('command = ["x", "{{ prot }}"]', "template of `command`: 'prot' is undefined"),
        ('command = ["no-such-program"]\ninstall = "Run make."', "needs `no-such-program`.* Run make."),
        ('command = ["x"]\n[files]\n"../x" = ""', "outside the scratch folder"),
        (
            'command = ["sh", "-c", "echo bad key {{ client_keys[0] }}; exit 3"]',
            r"status 3(.|\n)*bad key \[key\]",
        ),
        ('command = ["sleep", "60"]\nstart_seconds = 0.1', "did not answer within 0.1 s"),
    ],
)
def test_a_wrong_target_is_one_clear_error(tmp_path, text, message):
    (tmp_path / "t.toml").write_text(text)
    done = hopspec("check", "t.toml", "-k", "compaction/trigger", cwd=tmp_path)
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr


def test_explain_takes_a_scenario_a_requirement_or_a_cause(tmp_path):
    for name in ("failover/after-first-event", "failover/no-splice:anything"):
        assert "Requirement failover/no-splice (MUST)" in hopspec("explain", name, cwd=tmp_path).stdout
    wrong = hopspec("explain", "failover/no-splise", cwd=tmp_path)
    assert (wrong.returncode, "did you mean `failover/no-splice`" in wrong.stderr) == (2, True)


def test_the_requirements_page_is_current(tmp_path):
    page = hopspec("list", "--requirements", "--markdown", cwd=tmp_path).stdout
    assert set((ROOT / "docs/requirements.md").read_text().splitlines()) ^ set(page.splitlines()) == set(), (
        "make docs"
    )
