"""A short pass of `hopspec fuzz`, always with the same seed."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING

from hopspec import Hop, scenario
from hopspec.checks.reply_meaning import EVENTS_KEPT
from hopspec.checks.request import FIELDS_KEPT

if TYPE_CHECKING:
    from hopspec.fuzzing.case import Case


@cache
def _cases(campaign: str) -> "list[Case]":
    from hopspec.fuzzing.case import CAMPAIGNS
    from hopspec.fuzzing.search import sample

    return sample(CAMPAIGNS[campaign], seed=1, examples=20)


async def _play(hop: Hop) -> None:
    for case in await asyncio.to_thread(_cases, hop.scenario.id):
        await case.play(hop)


@scenario("fuzz/request", FIELDS_KEPT)
async def request(hop: Hop) -> None:
    """Made-up fields, items, Unicode and JSON spellings. `hopspec fuzz` tries more, and shrinks a failure."""
    await _play(hop)


@scenario("fuzz/reply", EVENTS_KEPT)
async def reply(hop: Hop) -> None:
    """Made-up events, items, Unicode and chunk boundaries. `hopspec fuzz` tries more, and shrinks a failure."""
    await _play(hop)
