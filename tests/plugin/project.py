"""A user's repository in a scratch folder, where pytest runs as a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
_OUTCOMES = {"failure": "failed", "error": "error", "skipped": "skipped"}


@dataclass
class Run:
    status: int
    text: str
    outcomes: dict[str, str]  # By the test's name.
    messages: dict[str, str]


class Project:
    def __init__(self, folder, bytecode):
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.env = inherited | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200", "NO_COLOR": "1"}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode)}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))

    def report(self, name="report.json"):
        return json.loads((self.folder / name).read_text())

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)

    def pytest(self, *arguments, plugins=()):
        """Only hopspec's plugin is loaded, and those that are named."""
        junit = self.folder.parent / "junit.xml"
        junit.unlink(missing_ok=True)
        loaded = [f"-p{name}" for name in ("hopspec", *plugins)]
        done = self.python("-m", "pytest", *loaded, f"--junitxml={junit}", "-Werror", *arguments)
        run = Run(done.returncode, done.stdout + done.stderr, {}, {})
        assert "INTERNALERROR" not in run.text, run.text
        for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
            name, ending = case.get("name"), next((each for each in case if each.tag in _OUTCOMES), None)
            is_xfail = ending is not None and ending.get("type") == "pytest.xfail"
            run.outcomes[name] = (
                "passed" if ending is None else "xfailed" if is_xfail else _OUTCOMES[ending.tag]
            )
            run.messages[name] = "" if ending is None else f"{ending.get('message')}\n{ending.text}"
        return run
