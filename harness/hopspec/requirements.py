"""What a subject is held to. A requirement is declared beside the check or scenario that tests it."""

from typing import Literal

import msgspec

Level = Literal["MUST", "SHOULD"]
Verdict = Literal["works", "degraded", "breaks"]
CLIENTS = {"codex": "Codex", "openai-python": "OpenAI SDK"}


class Effect(msgspec.Struct, frozen=True):
    """What one client does when a requirement is broken."""

    verdict: Verdict
    note: str


class Requirement(msgspec.Struct, frozen=True):
    id: str
    level: Level
    text: str
    source: str
    clients: dict[str, Effect]
    fix: str


REQUIREMENTS: dict[str, Requirement] = {}


def works(note: str = "Not affected.") -> Effect:
    return Effect("works", note)


def degraded(note: str) -> Effect:
    return Effect("degraded", note)


def breaks(note: str) -> Effect:
    return Effect("breaks", note)


def must(id: str, text: str, *, source: str, codex: Effect, sdk: Effect, fix: str) -> Requirement:
    """A real client breaks, a secret or money is lost, a standard says so, or the profile is broken."""
    return _register(Requirement(id, "MUST", text, source, {"codex": codex, "openai-python": sdk}, fix))


def should(id: str, text: str, *, source: str, codex: Effect, sdk: Effect, fix: str) -> Requirement:
    """Anything else that a careful implementation does. Breaking it is a warning."""
    return _register(Requirement(id, "SHOULD", text, source, {"codex": codex, "openai-python": sdk}, fix))


def _register(requirement: Requirement) -> Requirement:
    if REQUIREMENTS.setdefault(requirement.id, requirement) != requirement:
        raise ValueError(f"two different requirements have the id {requirement.id}")
    return requirement
