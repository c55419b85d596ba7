import pytest

from hopspec.reports import terminal_text
from tests.zoo.keeper import judge
from tests.zoo.legal import LEGAL


def deserved(gateway):
    """The SHOULDs that this gateway really breaks."""
    warnings = set()
    if gateway.profile == "semantic" and not hasattr(gateway, "fold"):
        warnings.add("reply/odd-upstream-survived")  # It hands a stream to a client that asked for none.
    return warnings


@pytest.mark.parametrize("gateway", LEGAL, ids=lambda gateway: gateway.__name__)
async def test_a_legal_gateway_is_not_accused(gateway):
    report = await judge(gateway)
    outcomes = {result.outcome for result in report.results}
    assert "pass" in outcomes
    assert outcomes <= {"pass", "skip", "warn"}, terminal_text(report)
    warnings = {violation.requirement for result in report.results for violation in result.violations}
    assert warnings <= deserved(gateway), terminal_text(report)
