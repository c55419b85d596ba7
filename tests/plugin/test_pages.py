"""The examples of docs/pytest.md and docs/scenarios.md, as they stand in the pages."""

import re
import shutil

import hopspec
from hopspec import testing
from tests.plugin.project import ROOT

PAGES = {name: (ROOT / f"docs/{name}.md").read_text() for name in ("pytest", "scenarios")}


def blocks(page):
    return re.findall(r"```python\n# (\S+)\n(.*?)```", PAGES[page], re.DOTALL)


def test_the_examples_run(project, mock_upstream):
    for name, text in blocks("pytest"):
        project.write(name, text)
    project.write("conftest.py", "\n".join(text for _, text in blocks("scenarios")))
    shutil.copy(ROOT / "examples/gateway_repo/relay.py", project.folder)
    shutil.copy(ROOT / "examples/client_repo/agent.py", project.folder)
    client = project.folder / "test_client.py"
    client.write_text(client.read_text().replace('["tools"]', '["tools", "retries"]'))
    own = [
        "test_hello",
        "test_a_retry",
        "test_a_turn",
        "test_agent[legal/plain]",
        "test_agent[house/rate-limit]",
    ]
    own += ["house/advice/stream", "house/advice/json", "house/metadata"]
    options = [
        "-k",
        " or ".join([*own, "no-data/retry"]),
        f"--hopspec-vendor={mock_upstream.base_url} --model m",
    ]
    run = project.pytest(*options, "--snapshot-update", "-Wignore::ResourceWarning", plugins=["syrupy"])
    assert run.outcomes == dict.fromkeys(own, "passed") | {"test_agent[legal/no-data/retry]": "xfailed"}, (
        run.text
    )


def test_an_entry_point_brings_a_scenario_to_the_cli(project):
    project.write("house_scenarios.py", blocks("scenarios")[0][1])
    project.write("house-1.dist-info/METADATA", "Name: house\nVersion: 1")
    project.write("house-1.dist-info/entry_points.txt", "[hopspec.scenarios]\nhouse = house_scenarios")
    gateway = ROOT / "examples/rebuilding_gateway/hopspec.toml"
    done = project.python("-m", "hopspec", "check", gateway, "-k", "house")
    assert done.returncode == 1
    assert "house/advice-kept" in done.stdout


def test_every_public_name_is_listed():
    listed = PAGES["scenarios"].partition("## The public API")[2]
    assert [name for name in (*hopspec.__all__, *testing.__all__) if f"`{name}`" not in listed] == []
