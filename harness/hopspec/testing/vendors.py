"""A vendor as a suite's subject. It is named by the arguments of `hopspec certify`, read by that command."""

import shlex
from typing import Any

import click
import pytest

from hopspec.certifying import certify_async, choose
from hopspec.commands import certify
from hopspec.errors import UsageError
from hopspec.results import Report
from hopspec.scenarios import Scenario
from hopspec.testing.crew import Crew
from hopspec.testing.options import REPORT_FORMS
from hopspec.testing.subjects import Subject, run_to_end
from hopspec.vendor.settings import Settings

_INSTEAD = {"patterns": "pytest's -k", "dry_run": "--collect-only", "verbose": "pytest's -v"}
_INSTEAD |= {name: f"--hopspec-{name}" for name in ("strict", *REPORT_FORMS)}


class VendorSubject(Subject):
    def __init__(self, arguments: str) -> None:
        self._options = _parsed(arguments)
        self._url, self._large = self._options.pop("url"), self._options.pop("large")
        settings = self._settings(needs_key=False)  # Without the key, the other tests can still run.
        self._require = settings.require
        self.name = f"{settings.address.partition('://')[2]}/{settings.model}".replace("::", ":")

    def _settings(self, *, needs_key: bool) -> Settings:
        return certify.settings_from(self._url, dict(self._options), needs_key=needs_key)

    def scenarios(self, config: pytest.Config) -> list[Scenario]:
        return self._probes() if _is_this_shard(config) else []

    def _probes(self) -> list[Scenario]:
        return choose(large=self._large, require=self._require)

    def other_rows(self, config: pytest.Config) -> list[str]:
        return [f"require/{name}" for name in dict.fromkeys(self._require) if _is_this_shard(config)]

    def judge(self, ids: set[str], test: pytest.Item, crew: Crew) -> Report:
        required = [name for name in self._require if f"require/{name}" in ids]
        self._options["require"] = required
        settings = self._settings(needs_key=True)
        probes = [probe for probe in self._probes() if probe.id in ids or probe.needs.intersection(required)]
        (report,) = crew.share([lambda: run_to_end(certify_async(settings, probes))])
        return report


def _is_this_shard(config: pytest.Config) -> bool:
    """Probes share one budget and their findings, so the first shard has them all."""
    return (config.getoption("hopspec_shard") or "1/1").strip().lstrip("0").startswith("1/")


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        options = certify.command.make_context("certify", shlex.split(arguments), help_option_names=[]).params
    except ValueError as error:
        raise UsageError(f"the vendor's arguments cannot be read: {error}") from None
    except click.ClickException as error:
        raise UsageError(f"in the vendor's arguments: {error.format_message()}") from None
    for name, instead in _INSTEAD.items():
        if options.pop(name):
            raise UsageError(f"one of the vendor's arguments is not for pytest: use {instead}")
    return options
