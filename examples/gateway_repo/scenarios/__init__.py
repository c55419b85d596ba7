"""This repository's own scenarios. The conftest imports them, and they then run with hopspec's."""

from hopspec import Hop, degraded, must, scenario

TEAM_TAG_KEPT = must(
    "house/team-tag-kept",
    "The `x-team` header reaches the upstream.",
    source="Our vendor splits its invoice by this header",
    codex=degraded("The turn is billed to nobody."),
    sdk=degraded("The call is billed to nobody."),
    fix="Relay the header.",
)


@scenario("house/team-tag", TEAM_TAG_KEPT)
async def team_tag(hop: Hop) -> None:
    """A client names its team."""
    exchange = await hop.send(hop.turn(), headers={"x-team": "birds"})
    got = exchange.forwarded.header("x-team")
    hop.expect(got == "birds", "The header was changed.", expected="birds", actual=got or "(absent)")
