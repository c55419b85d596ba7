"""A short pass of `hopspec fuzz`, drawn with a fixed seed by `make fuzz-sample`.

The cases are stored because a seed gives other cases under another release of Hypothesis, and a
regression suite must not change by itself.
"""

from pathlib import Path

import msgspec

from hopspec import Hop, scenario
from hopspec.checks.reply_meaning import EVENTS_KEPT
from hopspec.checks.request import FIELDS_KEPT
from hopspec.fuzzing.case import Case


async def _play(hop: Hop) -> None:
    drawn = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=dict[str, list[Case]])
    for case in drawn[hop.scenario.id]:
        await case.play(hop)


@scenario("fuzz/request", FIELDS_KEPT)
async def request(hop: Hop) -> None:
    """Made-up fields, items, Unicode and JSON spellings. `hopspec fuzz` tries more, and shrinks a failure."""
    await _play(hop)


@scenario("fuzz/reply", EVENTS_KEPT)
async def reply(hop: Hop) -> None:
    """Made-up events, items, Unicode and chunk boundaries. `hopspec fuzz` tries more, and shrinks a failure."""
    await _play(hop)
