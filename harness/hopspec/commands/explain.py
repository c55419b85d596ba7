"""`hopspec explain`"""

import textwrap

import click

from hopspec.errors import UsageError
from hopspec.requirements import CLIENTS, Requirement
from hopspec.scenarios import Scenario, every_requirement, library
from hopspec_wire.tomlfile import suggestion


@click.command("explain")
@click.argument("id")
def command(id: str) -> None:
    """Explain a scenario, a requirement, or a cause that a report names."""
    name = id.partition(":")[0].strip().lower()
    requirements = {requirement.id: requirement for requirement in every_requirement()}
    scenarios = [*library("gateway"), *library("vendor")]
    named = [scenario for scenario in scenarios if name in (scenario.id, scenario.id.rpartition("/")[0])]
    named = [scenario for scenario in named if scenario.id == name or "/" in name]
    if not named and name not in requirements:
        names = [*requirements, *(scenario.id for scenario in scenarios)]
        raise UsageError(f"`{id}` is no scenario or requirement{suggestion(name, names)}")
    for doc in dict.fromkeys(scenario.doc for scenario in named):
        _scenario([scenario for scenario in named if scenario.doc == doc])
    about = [scenario.requirement.id for scenario in named] + [name] * (name in requirements)
    for requirement in dict.fromkeys(about):
        _requirement(requirements[requirement], [s.id for s in scenarios if s.requirement.id == requirement])


def _scenario(cases: list[Scenario]) -> None:
    first = cases[0]
    click.secho(f"{first.role.capitalize()} scenario {', '.join(case.id for case in cases)}", bold=True)
    click.echo(textwrap.indent(first.doc, "  "))
    _field("Needs", ", ".join([*sorted(first.needs), *first.options]))
    click.echo()


def _requirement(requirement: Requirement, scenarios: list[str]) -> None:
    click.secho(f"Requirement {requirement.id} ({requirement.level})", bold=True)
    click.echo(textwrap.fill(requirement.text, 100, initial_indent="  ", subsequent_indent="  "))
    for client, effect in requirement.clients.items():
        _field(CLIENTS[client], f"{effect.verdict}: {effect.note}")
    _field("Fix", requirement.fix)
    _field("Source", requirement.source)
    _field("Tested by", ", ".join(scenarios) or "the general checks, on every exchange")


def _field(name: str, text: str) -> None:
    if text:
        click.echo(textwrap.TextWrapper(100, f"  {name:<12}", " " * 14, break_on_hyphens=False).fill(text))
