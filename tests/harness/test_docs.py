"""The examples of the README and of docs/checking.md, read out of the pages."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hopspec.checking import validate
from hopspec.target import Target, TargetFile
from tests.harness.cli import ROOT, hopspec

CHECKING = (ROOT / "docs/checking.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_commands_work(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(blocks(CHECKING, "sh"))
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_python_example_works():
    (source,) = blocks(CHECKING, "python")
    subprocess.run([sys.executable, "-c", source], check=True)


@pytest.mark.parametrize("text", blocks(CHECKING, "toml"))
def test_the_target_files_load(tmp_path, text):
    (tmp_path / "t.toml").write_text(text)
    target = TargetFile.load(tmp_path / "t.toml").target
    validate(target)
    assert target.command
    assert target.known_failures


def test_every_target_key_is_documented():
    assert [
        key for key in Target.__struct_fields__ if not re.search(rf"`\[?{key}\]?`|^{key} =", CHECKING, re.M)
    ] == []


def test_the_readme_shows_what_the_example_prints():
    command, *shown = blocks((ROOT / "README.md").read_text(), "console")[0].splitlines()
    printed = hopspec(*command.split()[2:], cwd=ROOT).stdout
    assert " ".join(" ".join(shown).split()) in " ".join(printed.split())


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
