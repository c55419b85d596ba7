import pytest

from hopspec.reports import terminal_text
from tests.zoo.keeper import judge
from tests.zoo.legal import LEGAL

OVERLOAD = "failover/overload-in-stream"  # It has sent the opening events, and can no longer fail over.
UNFOLDED = "reply/odd-upstream-survived"  # It hands a stream to a client that asked for none.
DESERVED = {
    "RelaysBytes": {OVERLOAD, "errors/cut-closed-well"},
    "HoldsBackTheOpening": set(),
    "DeclaresNothing": set(),
    **{name: {OVERLOAD, UNFOLDED} for name in ("RenamesIds", "Reencodes", "KeepsHistory")},
}


@pytest.mark.parametrize("gateway", LEGAL, ids=lambda gateway: gateway.__name__)
async def test_a_legal_gateway_is_not_accused(gateway):
    report = await judge(gateway)
    outcomes = {result.outcome for result in report.results}
    assert "pass" in outcomes
    assert outcomes <= {"pass", "skip", "warn"}, terminal_text(report)
    assert set(report.clients.values()) == {"works"}, terminal_text(report)
    warnings = {violation.requirement for result in report.results for violation in result.violations}
    assert warnings <= DESERVED.get(gateway.__name__, {OVERLOAD}), terminal_text(report)
