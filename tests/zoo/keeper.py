"""Declares the zoo's gateways, and runs the suite against one of them."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from hopspec.checking import check_async
from hopspec.launch import InProcess
from hopspec.scenarios import library, select
from hopspec.target import Target


@dataclass(frozen=True)
class Fault:
    id: str
    gateway: type
    requirement: str
    by: tuple[str, ...]

    @property
    def scenarios(self):
        return select(library(), self.by)

    @property
    def slow(self):
        return any(scenario.slow for scenario in self.scenarios)


FAULTS: dict[str, Fault] = {}


def fault(id, requirement, *by):
    """A faulty gateway. Every scenario that the globs in `by` match must report `requirement` for it."""

    def register(gateway):
        assert id not in FAULTS, id
        FAULTS[id] = Fault(id, gateway, requirement, by)
        return gateway

    return register


def all_faults():
    for path in sorted((Path(__file__).parent / "faults").glob("*.py")):
        importlib.import_module(f"tests.zoo.faults.{path.stem}")
    return FAULTS


async def judge(gateway, scenarios=None):
    """`gateway` has `profile`, `features` and `serve(plan)`, and may have further target keys in `target`."""
    settings = {"patience": 4} | getattr(gateway, "target", {})
    target = Target(
        name=gateway.__name__, profile=gateway.profile, features=list(gateway.features), **settings
    )
    return await check_async(InProcess(target, gateway.serve), scenarios)
