"""Judges a gateway from start to report. `hopspec check`, pytest and the library share this."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hopspec import runner, settle
from hopspec.errors import UsageError
from hopspec.launch import Source, launch
from hopspec.results import Report, Result
from hopspec.scenarios import Scenario, library, select
from hopspec.target import FEATURES, Target, TargetFile
from hopspec_wire.tomlfile import suggestion


def choose(
    patterns: Sequence[str] = (), *, slow: bool = False, clients: Sequence[str] = ()
) -> list[Scenario]:
    """The gateway scenarios that these options select."""
    matching = select(library("gateway"), patterns)
    chosen = [found for found in matching if (slow or not found.slow) and found.client in ("", *clients)]
    if not chosen:
        option = "--slow" if matching[0].slow and not slow else f"--client {matching[0].client}"
        raise UsageError(f"`{matching[0].id}` runs only with {option}")
    return chosen


async def check_async(
    source: Source | str | Path = "reference",
    scenarios: Sequence[Scenario] | None = None,
    *,
    log: Path | None = None,
    on_result: runner.OnResult | None = None,
) -> Report:
    """Run `scenarios`, by default the default suite. Raises `UsageError` if nothing could be judged."""
    started = time.monotonic()
    source = TargetFile.load(source) if isinstance(source, str | Path) else source
    target = source.target
    scenarios = choose() if scenarios is None else scenarios
    validate(target)
    if not scenarios:
        return report_of(target, [], 0, {"profile": target.profile})
    order = sorted(scenarios, key=partial(_turn, shared=target.lanes is not None))
    async with launch(source, order, log) as gateway:
        results = {result.id: result for result in await runner.run(gateway, order, on_result)}
    rows = [results[scenario.id] for scenario in scenarios]
    return report_of(target, rows, round(time.monotonic() - started, 2), gateway.facts)


def report_of(target: Target, rows: list[Result], seconds: float, facts: dict[str, str]) -> Report:
    """Settles known failures and repeated causes over all the rows of a run."""
    whole = {row.id for row in rows} >= {scenario.id for scenario in choose()}
    rows = settle.settle(rows, target.known_failures, whole=whole, flaky=target.flaky)
    return Report.of("check", target.name, rows, partial=not whole, seconds=seconds, facts=facts)


def check(
    source: Source | str | Path = "reference", patterns: Sequence[str] = (), *, slow: bool = False
) -> Report:
    """Judge a built-in target or a target file, as `hopspec check` does."""
    return asyncio.run(check_async(source, choose(patterns, slow=slow)))


def _turn(scenario: Scenario, *, shared: bool) -> tuple[bool, bool]:
    """Long waits begin first. Where lanes are shared, whatever may open a breaker comes last."""
    return shared and scenario.disrupts, not (scenario.slow or scenario.theme == "timing")


def validate(target: Target) -> None:
    """Refuse a feature or a known failure that names nothing."""
    scenarios = library("gateway")
    features = list(dict.fromkeys([*FEATURES, *(name for scenario in scenarios for name in scenario.needs)]))
    for name in target.features:
        if name not in features:
            raise UsageError(f"{target.name}: unknown feature `{name}`{suggestion(name, features)}")
    settle.check_keys(target.known_failures, scenarios)
    for key in (key for key in target.flaky if key not in target.known_failures):
        hint = suggestion(key, list(target.known_failures))
        raise UsageError(f"flaky: `{key}` is not under `known_failures`{hint}")
