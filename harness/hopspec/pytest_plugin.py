"""The pytest plugin's entry point. It loads in every run of every user, so it imports next to nothing."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

import pytest

_PACKAGES = ("hopspec", "hopspec_mock", "hopspec_wire", "hopspec_scenarios", "hopspec_gateway")


class _PlainImports:
    """pytest would rewrite the asserts of this whole distribution, which makes importing it several times slower."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.partition(".")[0] in _PACKAGES else None


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    sys.meta_path[:] = [_PlainImports, *(finder for finder in sys.meta_path if finder is not _PlainImports)]
    for part in ("options", "fixtures"):
        pluginmanager.register(import_module(f"hopspec.testing.{part}"), f"hopspec-{part}")
