"""Scenarios: how one is declared, and how the library is found and selected from."""

import importlib
import pkgutil
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, partial
from inspect import cleandoc
from typing import Any, Literal, TypeVar
from zlib import crc32

from hopspec.errors import UsageError
from hopspec.requirements import REQUIREMENTS, Requirement
from hopspec_wire.jsontext import Json
from hopspec_wire.tomlfile import suggestion

Role = Literal["gateway", "vendor"]
T = TypeVar("T")
Body = TypeVar("Body", bound=Callable[..., Awaitable[None]])


@dataclass(frozen=True)
class Shape:
    """What a scenario's route needs beyond the usual. Only a declared feature may add keys to the plan."""

    a: Json = field(default_factory=dict)  # Extra keys of the first upstream.
    b: Json | None = None  # Of the second; by default those of the first.
    route: Json = field(default_factory=dict)  # Of the route.
    refused: bool = False  # The first upstream's port refuses connections.
    all_refused: bool = False  # So does every upstream's.
    second_model: bool = False  # Another route, with another name, has the same upstreams.
    second_mapped: bool = False  # And they know its model by another name, too.


PLAIN = Shape()


@dataclass(frozen=True)
class Scenario:
    id: str
    requirement: Requirement
    run: Callable[[Any], Awaitable[None]]
    doc: str = ""
    role: Role = "gateway"
    needs: frozenset[str] = frozenset()  # Features that the target must declare.
    shape: Shape = PLAIN
    disrupts: bool = False  # Makes an upstream fail, so a breaker may be open afterwards.
    slow: bool = False
    client: str = ""  # A real client that it drives; it runs only when that client is asked for.

    @property
    def theme(self) -> str:
        return self.id.partition("/")[0]

    @property
    def options(self) -> list[str]:
        """What `hopspec check` needs on its command line to run this one."""
        return ["--slow"] * self.slow + ["--client", self.client] * bool(self.client)


SCENARIOS: dict[tuple[Role, str], Scenario] = {}


def scenario(
    id: str,
    requirement: Requirement,
    *,
    needs: Iterable[str] = (),
    cases: Mapping[str, Any] | None = None,
    shape: Shape | Callable[[Any], Shape] = PLAIN,
    disrupts: bool = False,
    slow: bool = False,
    client: str = "",
    role: Role = "gateway",
) -> Callable[[Body], Body]:
    """Declare a scenario. With `cases`, each becomes `id/name` and is passed as the second argument."""

    def register(body: Body) -> Body:
        doc = cleandoc(body.__doc__ or "")
        for full_id, run, case in variants(id, body, cases):
            if (role, full_id) in SCENARIOS:
                raise UsageError(f"two scenarios have the id {full_id}")
            route = shape if isinstance(shape, Shape) else shape(case)
            SCENARIOS[role, full_id] = Scenario(
                full_id, requirement, run, doc, role, frozenset(needs), route, disrupts, slow, client
            )
        return body

    return register


def variants(
    id: str, body: Callable[..., T], cases: Mapping[str, Any] | None
) -> Iterator[tuple[str, Callable[[Any], T], Any]]:
    """For each case: its id, the body with the case as its second argument, and the case."""
    for name, case in ({"": None} if cases is None else cases).items():
        yield (f"{id}/{name}", partial(_with_case, body, case), case) if name else (id, body, case)


def _with_case(body: Callable[..., T], case: object, trial: object) -> T:
    return body(trial, case)


def library(role: Role = "gateway") -> list[Scenario]:
    """Every scenario for this role, ours and those of other installed packages, by id."""
    discover(role)
    return sorted((found for found in SCENARIOS.values() if found.role == role), key=lambda found: found.id)


def every_requirement() -> list[Requirement]:
    for module in ("hopspec.checking", "hopspec.certifying"):
        importlib.import_module(module)
    discover("gateway")
    discover("vendor")
    return sorted(REQUIREMENTS.values(), key=lambda requirement: requirement.id)


@cache
def discover(role: str) -> None:
    """An entry point names a module, or a package whose `gateway` and `vendor` parts are imported whole."""
    from importlib.metadata import entry_points

    for entry in entry_points(group="hopspec.scenarios"):
        package = entry.load()
        if role in (part.name for part in pkgutil.iter_modules(getattr(package, "__path__", []))):
            part = importlib.import_module(f"{package.__name__}.{role}")
            for module in pkgutil.walk_packages(getattr(part, "__path__", []), f"{part.__name__}."):
                importlib.import_module(module.name)


def matches(id: str, pattern: str) -> bool:
    """A pattern is a glob over whole ids. It also selects what lies below it: `failover` is `failover/*`."""
    return fnmatchcase(id, pattern) or fnmatchcase(id, f"{pattern.rstrip('/')}/*")


def select(scenarios: Sequence[Scenario], patterns: Sequence[str]) -> list[Scenario]:
    """The scenarios that any pattern matches, or all when there is no pattern."""
    for pattern in patterns:
        if not any(matches(found.id, pattern.lower()) for found in scenarios):
            names = [found.id if "/" in pattern else found.theme for found in scenarios]
            hint = suggestion(pattern, list(dict.fromkeys(names))) or "; `hopspec list` shows them all"
            raise UsageError(f"no scenario matches `{pattern}`{hint}")
    return [
        found for found in scenarios if not patterns or any(matches(found.id, p.lower()) for p in patterns)
    ]


def share(scenarios: Sequence[Scenario], shard: str) -> list[Scenario]:
    """The share of `N/TOTAL`. It goes by id, so every machine agrees on it."""
    parts = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard.strip())
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise UsageError(f"a shard is N/TOTAL, such as 2/4, not `{shard}`")
    return [found for found in scenarios if crc32(found.id.encode()) % int(parts[2]) == int(parts[1]) - 1]
