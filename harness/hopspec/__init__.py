"""Conformance tests for gateways and vendors of the OpenAI Responses API.

Names are imported on first use, because the pytest plugin loads this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hopspec.checking import check as check
    from hopspec.errors import UsageError as UsageError
    from hopspec.hop import Hop as Hop
    from hopspec.linting import lint as lint
    from hopspec.requirements import breaks as breaks
    from hopspec.requirements import degraded as degraded
    from hopspec.requirements import must as must
    from hopspec.requirements import should as should
    from hopspec.requirements import works as works
    from hopspec.results import Report as Report
    from hopspec.scenarios import Shape as Shape
    from hopspec.scenarios import scenario as scenario

_MODULES = {
    "checking": ("check",),
    "errors": ("UsageError",),
    "hop": ("Hop",),
    "linting": ("lint",),
    "requirements": ("breaks", "degraded", "must", "should", "works"),
    "results": ("Report",),
    "scenarios": ("Shape", "scenario"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hopspec' has no attribute {name!r}")
        return getattr(import_module(f"hopspec.{_HOMES[name]}"), name)
