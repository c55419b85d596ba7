"""The scenarios of the optional features, against correct gateways that share no code with the reference one."""

import pytest

from hopspec.checking import choose
from hopspec.reports import terminal_text
from tests.zoo.base import Refusal
from tests.zoo.careful import Affine, Careful
from tests.zoo.keeper import judge

THEMES = ["affinity", "caching", "cache-hints", "ledger", "timeouts", "failover", "timing/no-total-limit"]


async def test_a_careful_gateway_gets_no_warning():
    report = await judge(Careful, [s for s in choose(THEMES) if "translation" not in s.needs])
    assert {result.outcome for result in report.results} == {"pass"}, terminal_text(report)


class SticksBySession(Affine):
    """Knows no issuers. A request with state goes to its session's upstream, and nowhere else."""

    def issuer(self, turn, value):
        return value and super().issuer(turn, self.session_of(turn))

    def binding(self, turn):
        return super().binding(turn) + self.blobs(turn, "reasoning")


class RoutesByIssuer(Affine):
    """Knows no sessions, and leaves nothing out."""

    def session_of(self, turn):
        return None

    def binding(self, turn):
        return super().binding(turn) + self.blobs(turn, "reasoning")


class Strips(Affine):
    """Always begins with the first upstream, and leaves out the reasoning that it could not read."""

    def preferring(self, turn):
        return []


class FailsClearly(Affine):
    """Always begins with the first upstream, and refuses what that one could not read."""

    def candidates(self, turn):
        return turn.route["upstreams"]

    def send(self, turn):
        if any(self.is_foreign(turn, value) for value in self.binding(turn) + self.blobs(turn, "reasoning")):
            raise Refusal(409, "This conversation belongs to another upstream.", "state_not_portable")
        return super().send(turn)


@pytest.mark.parametrize("gateway", [SticksBySession, RoutesByIssuer, Strips, FailsClearly])
async def test_each_kind_of_affinity_is_legal(gateway):
    report = await judge(gateway, choose(["affinity", "caching", "failover/later-turn"]))
    assert {result.outcome for result in report.results} <= {"pass", "warn"}, terminal_text(report)
