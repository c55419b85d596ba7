"""`hopspec list`"""

from collections.abc import Iterator
from itertools import groupby

import click

from hopspec.requirements import CLIENTS, Requirement
from hopspec.scenarios import Role, Scenario, every_requirement, library, matches, select

_PAGE = """\
# Requirements

**MUST**: a real client breaks, a secret or money is lost, a standard says so, or the declared profile is
broken. Everything else is **SHOULD**, and gives a warning. `hopspec explain ID` shows one requirement with
the scenarios about it. This page is the output of `hopspec list --requirements --markdown`.
"""


@click.command("list")
@click.option("-k", "patterns", multiple=True, metavar="GLOB", help="Only the ids that match.")
@click.option("--vendor", is_flag=True, help="List the probes of `certify`, not the gateway scenarios.")
@click.option("--requirements", is_flag=True, help="List requirements, not scenarios.")
@click.option("--markdown", is_flag=True, help="With --requirements: print each in full, as a page.")
def command(patterns: tuple[str, ...], vendor: bool, requirements: bool, markdown: bool) -> None:
    """List the scenarios, or the requirements."""
    if markdown and not requirements:
        raise click.UsageError("--markdown goes with --requirements")
    if requirements:
        chosen = [r for r in every_requirement() if not patterns or any(matches(r.id, p) for p in patterns)]
        lines = _page(chosen) if markdown else _table([(r.id, r.level, r.text) for r in chosen])
    else:
        role: Role = "vendor" if vendor else "gateway"
        lines = _table([(s.id, s.requirement.level, _conditions(s)) for s in select(library(role), patterns)])
    click.echo("\n".join(lines))


def _conditions(scenario: Scenario) -> str:
    return " ".join([*sorted(scenario.needs), *scenario.options])


def _table(rows: list[tuple[str, str, str]]) -> Iterator[str]:
    width = max((len(row[0]) for row in rows), default=0)
    return (f"{id:<{width}}  {level:<6}  {rest}".rstrip() for id, level, rest in rows)


def _page(requirements: list[Requirement]) -> Iterator[str]:
    yield _PAGE.rstrip()
    for theme, group in groupby(requirements, lambda requirement: requirement.id.partition("/")[0]):
        yield f"\n## {theme}"
        for requirement in group:
            yield f"\n### `{requirement.id}`\n\n**{requirement.level}.** {requirement.text}\n"
            for client, effect in requirement.clients.items():
                yield f"- {CLIENTS[client]} ({effect.verdict}): {effect.note}"
            yield f"- Fix: {requirement.fix}\n- Source: {requirement.source}"
