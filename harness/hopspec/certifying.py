"""Judges a vendor from start to report. `hopspec certify`, pytest and the library share this."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from hopspec import runner
from hopspec.errors import UsageError
from hopspec.results import Report
from hopspec.scenarios import Scenario, library, select
from hopspec.vendor import capabilities
from hopspec.vendor.capabilities import CAPABILITIES, capability_of
from hopspec.vendor.settings import Settings
from hopspec.vendor.subject import Vendor
from hopspec_wire.tomlfile import suggestion


def choose(
    patterns: Sequence[str] = (), *, large: bool = False, require: Sequence[str] = ()
) -> list[Scenario]:
    """The probes that these options select, with those that show a required capability, in running order."""
    probes = library("vendor")
    names = list(dict.fromkeys([*CAPABILITIES, *map(capability_of, probes)]))
    for name in require:
        if name not in names:
            raise UsageError(f"unknown capability `{name}`{suggestion(name, names)}")
    matching = select(probes, patterns)
    if not large and all(probe.slow for probe in matching):
        raise UsageError(f"`{matching[0].id}` runs only with --large")
    chosen = [p for p in probes if (p in matching or p.needs.intersection(require)) and (large or not p.slow)]
    # What matters most comes first, in case the budget runs out. What may tie the vendor up comes last.
    return sorted(chosen, key=lambda p: (p.slow, p.disrupts, names.index(capability_of(p)), not p.needs))


async def certify_async(
    settings: Settings,
    scenarios: Sequence[Scenario] | None = None,
    *,
    on_result: runner.OnResult | None = None,
    on_cancel: Callable[[str], object] | None = None,
) -> Report:
    """Run `scenarios`, by default the default probes. Raises `UsageError` if nothing could be judged.

    A run that is cancelled has no report, so `on_cancel` is told what it used.
    """
    started = time.monotonic()
    usual = choose(require=settings.require)
    scenarios = usual if scenarios is None else scenarios
    vendor = Vendor(settings)
    try:
        async with vendor.line.session:
            await vendor.greet(usual[0])
            results = await runner.run(
                vendor, [probe for probe in scenarios if not probe.disrupts], on_result
            )
            for probe in (probe for probe in scenarios if probe.disrupts):
                results += await runner.run(vendor, [probe], on_result)
    except asyncio.CancelledError:
        if on_cancel:
            on_cancel(str(vendor.line.budget))
        raise
    rows = vendor.settled(results)
    table = capabilities.table(rows, vendor.probes)
    facts = {"model": settings.model, "used": str(vendor.line.budget)}
    if vendor.line.recovered:
        facts["served only at the second try"] = str(vendor.line.recovered)
    if unasked := [probe.id for probe in library("vendor") if probe.slow and probe.id not in vendor.probes]:
        facts["not run"] = f"{', '.join(unasked)} (--large)"
    return Report.of(
        "certify",
        settings.address,
        [*rows, *capabilities.required(settings.require, table)],
        partial=not all(probe.id in vendor.probes for probe in usual),
        seconds=round(time.monotonic() - started, 2),
        facts=facts,
        capabilities=table,
    )


def certify(
    url: str, model: str, patterns: Sequence[str] = (), *, large: bool = False, **options: Any
) -> Report:
    """Judge a vendor, as `hopspec certify` does. `options` are the fields of `Settings`, such as `key`."""
    settings = Settings(url, model, **options)
    return asyncio.run(certify_async(settings, choose(patterns, large=large, require=settings.require)))
