import subprocess
import sys

import pytest

from hopspec.reports import terminal_text
from hopspec.requirements import REQUIREMENTS, must, works
from hopspec.scenarios import Scenario, library
from tests.zoo.keeper import all_faults, judge

FAULTS = all_faults()
ANSWERS = must("zoo/answers", "It answers.", source="", codex=works(), sdk=works(), fix="")


async def say_hello(hop):
    hop.expect((await hop.probe()).ok, "Simple traffic does not work.")


SIMPLE = Scenario("zoo/simple-traffic", ANSWERS, say_hello)


@pytest.mark.parametrize(
    "fault", [pytest.param(f, id=f.id, marks=[pytest.mark.slow] * f.slow) for f in FAULTS.values()]
)
async def test_the_fault_is_caught(fault):
    assert fault.requirement in REQUIREMENTS
    report = await judge(fault.gateway, [*fault.scenarios, SIMPLE])
    *results, simple = report.results
    assert ANSWERS.id not in {v.requirement for v in simple.violations}, terminal_text(report)
    assert simple.outcome not in ("blocked", "error"), terminal_text(report)
    for result in results:
        reported = {violation.requirement for violation in result.violations + result.repeats}
        assert fault.requirement in reported, f"{result.id} missed it\n{terminal_text(report, verbose=True)}"
        for warning in (v for v in result.violations + result.repeats if v.level == "SHOULD"):
            assert "breaks" not in {effect.verdict for effect in report.effects(warning).values()}, warning


def test_no_warning_of_a_gateway_says_that_a_client_breaks():
    # In a process of its own, since this one may also have loaded the requirements for vendors.
    script = """
from hopspec.requirements import REQUIREMENTS
from hopspec.scenarios import library
assert library()
for each in REQUIREMENTS.values():
    assert each.level == "MUST" or all(e.verdict != "breaks" for e in each.clients.values()), each.id
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_scenario_catches_a_fault():
    catching = {scenario.id for fault in FAULTS.values() for scenario in fault.scenarios}
    ours = [s for s in library() if s.run.__module__.startswith(("hopspec_scenarios", "functools"))]
    assert [scenario.id for scenario in ours if scenario.id not in catching] == []
