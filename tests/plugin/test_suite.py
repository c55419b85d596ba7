"""The scenarios as tests: `--hopspec-target`, the ini setting, fixtures, xdist, shards and vendors."""

import shlex

import pytest

from hopspec_mock import Reply
from tests.plugin.project import ROOT

AS_TEST = {"pass": "passed", "warn": "passed", "fail": "failed", "known": "xfailed", "skip": "skipped"}
AS_TEST |= {"blocked": "error", "error": "error"}

# A library of its own keeps a whole run short, and has a row of each outcome.
SMALL_LIBRARY = """
    from hopspec import must, scenario, should, works
    from hopspec.scenarios import SCENARIOS, library

    library()
    SCENARIOS.clear()
    WORDS = {"source": "Ours", "codex": works(), "sdk": works(), "fix": "Mend it."}
    RULE, HABIT = must("own/rule", "It is so.", **WORDS), should("own/habit", "It is nice.", **WORDS)

    @scenario("own/pass", RULE, cases={"a": 1, "b": 2})
    async def fine(hop, case):
        await hop.send(hop.turn())

    @scenario("own/warn", HABIT)
    async def warned(hop):
        hop.expect(False, "Not nice.")

    @scenario("lost-field/case", RULE, cases={"a": 1, "b": 2, "c": 3})
    async def lost(hop, case):
        await hop.send(hop.turn(service_tier="flex"))

    @scenario("own/skip", RULE, needs=["search"])
    async def skipped(hop): ...
"""
WHOLE = {"own/pass/a": "passed", "own/pass/b": "passed", "own/warn": "passed", "own/skip": "skipped"}
WHOLE |= {"lost-field/case/a": "failed", "lost-field/case/b": "passed", "lost-field/case/c": "passed"}


def target(project, known="", path="hopspec.toml"):
    """The gateway that rebuilds requests. It notes each start."""
    script = f"echo >>starts; exec {{{{ python }}}} {shlex.quote(str(ROOT))}/examples/rebuilding_gateway/gateway.py"
    project.write(path, f'command = ["sh", "-c", "{script}"]\nfeatures = ["auth"]\n[known_failures]\n{known}')


def starts(project):
    path = project.folder / "starts"
    return len(path.read_text()) if path.exists() else 0


def rows(report):
    return {
        row["id"]: (row["outcome"], [(v["requirement"], v.get("detail")) for v in row["violations"]])
        for row in report["results"]
    }


def test_an_empty_folder_gets_the_verdicts_and_reports_of_the_cli(project):
    target(project, '"request/unknown-item" = "next release"')
    forms = [f"--hopspec-{form}=out/report.{form}" for form in ("json", "junit", "html", "markdown")]
    run = project.pytest(
        "--hopspec-target", "hopspec.toml", "-k", "request/unk or compaction/trigger", *forms
    )
    assert starts(project) == 1
    patterns = [f"-k{id}" for id in run.outcomes]
    cli = project.python("-m", "hopspec", "check", "hopspec.toml", "--json", "cli.json", *patterns)
    ours, theirs = project.report("out/report.json"), project.report("cli.json")
    assert (rows(ours), ours["clients"], run.status) == (rows(theirs), theirs["clients"], cli.returncode)
    assert run.outcomes == {id: AS_TEST[outcome] for id, (outcome, _) in rows(theirs).items()}
    assert (run.outcomes["compaction/trigger"], run.outcomes["request/unknown-item"]) == ("failed", "xfailed")
    assert len(list((project.folder / "out").iterdir())) == 4

    rerun = next(row["rerun"] for row in ours["results"] if row["id"] == "compaction/trigger")
    assert rerun in run.messages["compaction/trigger"]
    assert project.pytest(*shlex.split(rerun)[1:]).outcomes == {"compaction/trigger": "failed"}


def test_the_ini_setting_markers_and_strictness(project):
    target(project, path="ci/gateway.toml")
    project.write("pytest.ini", "[pytest]\nhopspec_target = ci/gateway.toml\naddopts = --strict-markers")
    project.write("deep/er/conftest.py", SMALL_LIBRARY)
    run = project.pytest()
    assert run.outcomes == WHOLE
    assert "WARN own/warn: Not nice." in run.text
    assert project.pytest("-m", "hopspec_should", "--hopspec-strict").outcomes == {"own/warn": "failed"}
    run = project.pytest("-m", "hopspec_lost_field and hopspec_must", "--setup-plan")
    assert "3 selected" in run.text
    assert (project.folder / "ci/starts").read_text() == "\n\n"


def test_a_known_failure_is_a_strict_xfail(project):
    known = {
        "request/fields-kept:service_tier": "soon",
        "own/pass/a": "fixed since",
        "own/rule:gone": "likewise",
    }
    target(project, "\n".join(f'"{key}" = "{reason}"' for key, reason in known.items()))
    project.write("conftest.py", SMALL_LIBRARY)
    run = project.pytest("--hopspec-target=hopspec.toml", "--hopspec-shard=1/1")
    changed = {"lost-field/case/a": "xfailed", "own/pass/a": "failed", "known-failures/still-fails": "failed"}
    assert run.outcomes == WHOLE | changed
    assert "XPASS(strict)" in run.messages["own/pass/a"]
    assert "own/rule:gone" in run.messages["known-failures/still-fails"]


def test_xdist_spreads_a_run_and_keeps_its_verdicts(project):
    target(project, '"lost-field/case/b" = "soon"\n"own/rule:gone" = "fixed since"')
    project.write("conftest.py", SMALL_LIBRARY)
    alone = project.pytest("--hopspec-target=hopspec.toml", "--hopspec-json=alone.json")
    options = ["--hopspec-target=hopspec.toml", "--hopspec-json=report.json", "-n2", "--hopspec-copies=2"]
    spread = project.pytest(*options, plugins=["xdist"])
    assert starts(project) == 1 + 2
    assert spread.outcomes == alone.outcomes
    assert rows(project.report()) == rows(project.report("alone.json"))
    assert alone.outcomes["lost-field/case/b"] == "xfailed"
    assert "Not conformant" in spread.text


def test_shards_merge_into_the_whole(project):
    target(project)
    project.write("conftest.py", SMALL_LIBRARY)
    options = ["--hopspec-target=hopspec.toml", "-k", "not case/a and not case/b"]
    ran = [project.pytest(*options, f"--hopspec-shard={n}/3", f"--hopspec-json={n}.json") for n in (1, 2, 3)]
    assert [len(run.outcomes) for run in ran] == [3, 2, 0]
    merged = project.python("-m", "hopspec", "merge", "1.json", "2.json", "3.json", "--json", "report.json")
    assert merged.returncode == 1
    assert rows(project.report()).keys() == WHOLE.keys() - {"lost-field/case/a", "lost-field/case/b"}


def test_a_target_that_does_not_start_is_one_error(project):
    project.write("dead.toml", 'command = ["sh", "-c", "echo no database; exit 3"]')
    project.write("conftest.py", SMALL_LIBRARY)
    run = project.pytest("--hopspec-target=dead.toml")
    assert (run.status, sorted(run.outcomes.values())) == (1, ["error", *["skipped"] * 6])
    assert "no database" in run.text
    assert "Traceback" not in run.text


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--hopspec-target=referense"], "did you mean `reference`"),
        (["--hopspec-target=reference", "--hopspec-shard=3/2"], "a shard is N/TOTAL"),
        (["--hopspec-target=hopspec.toml", "--hopspec-json=hopspec.toml"], "would overwrite"),
        (["--hopspec-vendor=http://127.0.0.1:1/v1"], "--model"),
        (["--hopspec-vendor=http://127.0.0.1:1/v1 --model m --json x"], "use --hopspec-json"),
    ],
)
def test_a_wrong_option_is_a_usage_error(project, arguments, told):
    target(project)
    run = project.pytest(*arguments)
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert told in run.text


def test_apps_that_fixtures_give(project):
    project.write("conftest.py", SMALL_LIBRARY)
    project.write(
        "test_apps.py",
        f"""
    import json, runpy
    import pytest
    from hopspec.testing import gateway_suite

    @pytest.fixture
    def wsgi(tmp_path, monkeypatch):
        def make(plan):
            (tmp_path / "plan").write_text(json.dumps(plan))
            monkeypatch.setenv("HOPSPEC_PLAN", str(tmp_path / "plan"))
            return runpy.run_path({str(ROOT / "examples/rebuilding_gateway/gateway.py")!r})["application"]
        return make

    @pytest.fixture(scope="module")
    def asgi():
        return runpy.run_path({str(ROOT / "examples/gateway_repo/relay.py")!r})["app_for"]

    @pytest.fixture
    def mistaken():
        return lambda environ, start_response: []

    test_wsgi = gateway_suite("wsgi")
    test_asgi = gateway_suite("asgi", features=["model-mapping"])
    test_mistaken = gateway_suite("mistaken")
    """,
    )
    run = project.pytest("--hopspec-json=report.json", "-Wignore::ResourceWarning")
    wsgi, asgi = (rows(project.report(f"report-test_apps-py-test_{kind}.json")) for kind in ("wsgi", "asgi"))
    assert {id: AS_TEST[outcome] for id, (outcome, _) in wsgi.items()} == WHOLE
    assert {id: AS_TEST[outcome] for id, (outcome, _) in asgi.items()} == WHOLE | {
        "lost-field/case/a": "passed"
    }
    assert "pytest test_apps.py::test_wsgi::lost-field/case/a" in run.text
    assert "`mistaken` must give a function from the plan to an app" in run.text


def test_a_vendor_is_paid_once_under_xdist(project, mock_upstream):
    key = project.env["VENDOR_KEY"] = mock_upstream.key = "sk-0123456789abcdef0123"
    mock_upstream.script(Reply("Just chat.").when(item="compaction_trigger").always())
    vendor = f"{mock_upstream.base_url} --model m --api-key-env VENDOR_KEY --require compaction"
    options = [
        f"--hopspec-vendor={vendor}",
        "-m",
        "hopspec_require or hopspec_tools",
        "--hopspec-json=report.json",
    ]
    run = project.pytest(*options, "-n2", plugins=["xdist"])
    report = project.report()
    assert report["facts"]["used"].startswith(f"{len(mock_upstream.requests)} requests")
    assert len(run.outcomes) > 2
    assert run.outcomes == {id: AS_TEST[rows(report)[id][0]] for id in run.outcomes}
    assert run.outcomes["require/compaction"] == "failed"
    assert key not in run.text + str(report)
