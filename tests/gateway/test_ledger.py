from decimal import Decimal

import pytest

from hopspec_gateway import ledger
from hopspec_gateway.config import Price
from hopspec_gateway.protocols.base import Usage
from hopspec_mock import Reply
from hopspec_wire import items
from tests.gateway.rig import KEY, OTHER_KEY, failing

PRICE = {"input": 2, "cached": 0.5, "output": 8}
USAGE = items.usage(1000, 200, cached=400, reasoning=50)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (Usage(1000, 400, None, 200, 50), "0.003"),
        (Usage(10, 8, 8, 0), "0.00001"),
        (Usage(0, 0, 0, 0), "0"),
        (Usage(), None),
    ],
)
def test_cost_is_exact(usage, expected):
    price = Price(input=Decimal(2), cached=Decimal("0.5"), cache_write=Decimal(3), output=Decimal(8))
    assert ledger.cost(usage, price) == (expected and Decimal(expected))


@pytest.mark.parametrize("streamed", [False, True])
async def test_every_ending_is_booked_and_absent_usage_is_unknown(rig, streamed):
    await rig.start(member={"price": PRICE})
    rig.a.script(
        Reply("hi", usage=USAGE), Reply("hi", usage=USAGE, ending="incomplete"), Reply("hi", usage=None)
    )
    for _ in range(3):
        await rig.post(stream=streamed)
    await rig.post(model="nothing")
    assert [(row["outcome"], row["reasoning_tokens"], row["cost"]) for row in rig.rows] == [
        ("completed", 50, "0.003"),
        ("incomplete", 50, "0.003"),
        ("completed", None, None),
        ("refused", None, None),
    ]
    (total,) = ledger.totals(rig.server.gateway.store.database, ["key"])
    assert (total["requests"], total["unknown_usage"], total["input_tokens"], total["cost"]) == (
        4,
        1,
        2000,
        "0.006",
    )


async def test_a_spend_limit_holds_across_a_restart(rig):
    settings = {"member": {"price": PRICE}, "key": {"spend_limit": 0.006}}
    rig.a.script(Reply("hi", usage=USAGE).always())
    statuses = []
    for _ in range(3):
        await rig.start(**settings)
        statuses.append((await rig.post()).status)
    assert statuses == [200, 200, 429]
    assert (await rig.post(key=OTHER_KEY)).status == 200


async def test_the_state_folder_holds_no_prompt_or_secret(rig):
    rig.a.script(Reply.error(500, message="Could not read: private words"))
    await rig.stream(input="private words", prompt_cache_key="private words")
    files = list(rig.state.iterdir())
    stored = b"".join(path.read_bytes() for path in files)
    assert not [text for text in ("private words", KEY, rig.a.key, rig.b.key) if text.encode() in stored]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}


async def test_a_failed_attempt_s_usage_is_paid_for_too(rig):
    await rig.start(member={"price": PRICE})
    events = failing("server_error")
    events[-1]["response"]["usage"] = USAGE
    rig.a.script(Reply(events=events))
    rig.b.script(Reply("hi", usage=USAGE))
    await rig.stream()
    assert [(row["channel"], row["input_tokens"], row["cost"]) for row in rig.rows] == [("b", 1000, "0.006")]
