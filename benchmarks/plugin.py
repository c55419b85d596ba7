"""What the pytest plugin costs: in a run that does not use it, for each `mock_upstream`, and beside the CLI.

Times are CPU times of real pytest processes, taken inside them, with no other plugin loaded: the least of
several rounds, since noise only adds.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click

IDLE_MS, FIRST_MS, LATER_MS = 10, 40, 0.5
TESTS = 300

TIMER = """
import json, pathlib, time
import pytest

began, spent = time.process_time(), []

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    start = time.process_time()
    try:
        return (yield)
    finally:
        spent.append(time.process_time() - start)

@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    pathlib.Path("times.json").write_text(json.dumps([time.process_time() - began, *spent]))
"""
USING = f"""
import pytest

def test_warm_up(): ...

@pytest.mark.parametrize("n", range({TESTS}))
def test_with(n, mock_upstream): ...

@pytest.mark.parametrize("n", range({TESTS}))
def test_without(n): ...
"""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Compiled modules are kept, as they are on a user's machine.
        self.env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(path / ".pyc")}
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        files = {"timer.py": TIMER, "test_using.py": USING, "test_idle.py": "def test_nothing(): ..."}
        for name, text in files.items():
            (path / name).write_text(text)

    def run(self, *arguments: str) -> float:
        """The CPU seconds of the process and its children."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", *arguments]
        subprocess.run(command, cwd=self.path, env=self.env, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def times_ms(self, *arguments: str) -> list[float]:
        """From before the plugins load to the end, and then each test."""
        self.run("pytest", "-q", "-p", "timer", *arguments)
        return [seconds * 1000 for seconds in json.loads((self.path / "times.json").read_text())]


def idle_ms(folder: Folder, rounds: int) -> float:
    sides = (["-p", "hopspec"], [])
    pairs = [[folder.times_ms(*side, "test_idle.py")[0] for side in sides] for _ in range(rounds)]
    return min(pair[0] for pair in pairs) - min(pair[1] for pair in pairs)


def fixture_ms(folder: Folder) -> tuple[float, float]:
    _, _, first, *rest = folder.times_ms("-p", "hopspec", "test_using.py")
    plain = statistics.median(rest[-TESTS:])
    return first - plain, statistics.median(rest[:-TESTS]) - plain


@click.command()
@click.option("--rounds", default=9)
@click.option("--suite", is_flag=True, help="Also run the whole suite through pytest and through the CLI.")
def main(rounds: int, suite: bool) -> None:
    """Exits 1 if a target is missed."""
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(Path(path))
        fixture_ms(folder)  # Compiles.
        first, later = map(min, zip(*(fixture_ms(folder) for _ in range(rounds)), strict=True))
        rows = [
            ("a run with no hopspec test", idle_ms(folder, rounds), IDLE_MS),
            ("the first mock_upstream", first, FIRST_MS),
            ("each later one", later, LATER_MS),
        ]
        for name, spent, target in rows:
            click.echo(
                f"{name:28}{spent:8.2f} ms  target {target} ms {'met' if spent < target else 'missed'}"
            )
        if suite:
            folder.run("hopspec", "check", "-k", "compaction")
            through_pytest = ["pytest", "-p", "hopspec", "--hopspec-target=reference", "-m", "hopspec"]
            for name, command in (("hopspec check", ["hopspec", "check"]), ("pytest", through_pytest)):
                click.echo(f"{name:28}{folder.run(*command):8.2f} s")
    raise SystemExit(any(spent >= target for _, spent, target in rows))


if __name__ == "__main__":
    main()
