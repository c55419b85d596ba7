"""One run of one scenario: what it may say about the subject, whatever kind of subject that is."""

from typing import Any, NoReturn

from hopspec.requirements import Requirement
from hopspec.results import Transcript, Violation
from hopspec.scenarios import Scenario


class Stopped(Exception):
    """A violation was recorded, and the rest of the scenario cannot run."""


class Blocked(Exception):
    """The scenario could not test what it is about. Nothing is held against the subject."""


class Skipped(Exception):
    """The scenario does not apply to this subject."""


class Trial:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.violations: list[Violation] = []

    def expect(
        self, holds: object, message: str, requirement: Requirement | None = None, **evidence: Any
    ) -> bool:
        """Record a violation, of the scenario's own requirement by default, unless `holds`.

        `evidence` takes the fields of `Violation`: `expected`, `actual`, `where`, `detail`, `clients`.
        """
        if not holds:
            self.violations.append(
                Violation.of(requirement or self.scenario.requirement, message, **evidence)
            )
        return bool(holds)

    def require(
        self, holds: object, message: str, requirement: Requirement | None = None, **evidence: Any
    ) -> None:
        """As `expect`, and a violation ends the scenario."""
        if not self.expect(holds, message, requirement, **evidence):
            raise Stopped

    def block(self, reason: str) -> NoReturn:
        raise Blocked(reason)

    def skip(self, reason: str) -> NoReturn:
        raise Skipped(reason)

    async def conclude(self) -> None:
        """Run the general checks, however the scenario ended. May raise `Blocked`."""

    def transcripts(self) -> list[Transcript]:
        return []

    def secrets(self) -> list[str]:
        """What must not reach a report."""
        return []
