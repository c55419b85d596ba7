import pytest

from hopspec.reports import terminal_text
from tests.zoo.keeper import judge
from tests.zoo.legal import LEGAL


@pytest.mark.parametrize("gateway", LEGAL, ids=lambda gateway: gateway.__name__)
async def test_a_legal_gateway_is_not_accused(gateway):
    report = await judge(gateway)
    outcomes = {result.outcome for result in report.results}
    assert "pass" in outcomes
    assert outcomes <= {"pass", "skip", "warn"}, terminal_text(report)
