"""A spend limit against the ways around it."""

from decimal import Decimal

import pytest

from hopspec_gateway.ledger import Ledger, Row
from hopspec_gateway.store import Store
from hopspec_mock import Gate, Reply
from tests.gateway.rig import read_until

LIMITED = {"member": {"price": {"input": 1000, "output": 1000}}, "key": {"spend_limit": 1}}  # 1,000 tokens.


async def hang_up(rig, path="responses", **fields):
    async with rig.open(path, stream=True, **fields) as reply:
        await read_until(reply, b"last")
        reply.close()
    await rig.idle()
    await rig.server.gateway.store.committed()


@pytest.mark.parametrize("protocol", ["responses", "chat", "anthropic"])
async def test_hanging_up_before_the_usage_is_not_free(rig, protocol):
    await rig.start(a={"protocol": protocol}, **LIMITED)
    rig.a.script(Reply("word " * 600 + "last word", deltas=602).stall(-2).always())
    await hang_up(rig)
    (row,) = rig.rows
    assert (row["outcome"], row["output_tokens"], row["cost"]) == ("cancelled", None, None)
    assert Decimal("0.6") <= Decimal(row["estimated_cost"]) < 1
    await hang_up(rig)
    assert (await rig.post()).error["code"] == "insufficient_quota"


async def test_a_chat_stream_that_asks_for_no_usage_is_not_free(rig):
    await rig.start(a={"protocol": "chat"}, members="a", **LIMITED)
    rig.a.script(Reply("hi", usage=None))
    request = {"messages": [{"role": "user", "content": "word " * 1000}]}
    assert [(await rig.stream("chat/completions", **request)).status for _ in range(2)] == [200, 429]


async def test_an_image_is_not_estimated_by_its_length_and_an_error_is_free(rig):
    await rig.start(members="a", **LIMITED)
    rig.a.script(Reply.error(400), Reply.error(500), Reply("hi", usage=None))
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 400_000}
    for _ in range(3):
        await rig.post(input=[{"role": "user", "content": [image]}])
    first, second, third = (row["estimated_cost"] for row in rig.rows)
    assert (first, second) == (None, None)
    assert 1 < Decimal(third) < 2


async def test_running_requests_hold_their_share_of_the_limit(rig):
    await rig.start(**LIMITED)
    rig.a.script(Reply("hi").wait(5, gate := Gate()).always())
    running = [await rig.open(stream=True, max_output_tokens=400) for _ in range(3)]
    refused = await rig.post()
    assert (refused.status, refused.error["code"], rig.calls) == (429, "rate_limit_exceeded", (3, 0))
    gate.open()
    for reply in running:
        await reply.read()
    assert (await rig.post()).status == 200


async def test_two_gateways_on_one_file_add_up(tmp_path):
    stores = [Store(tmp_path), Store(tmp_path)]
    ledgers = [Ledger(store, logged=False) for store in stores]
    for store, ledger in zip(stores, ledgers, strict=True):
        ledger.book(Row("key", "responses", "model", outcome="completed"), [Decimal("0.1")])
        await store.committed()
    assert [ledger.spent("key") for ledger in ledgers] == [Decimal("0.2")] * 2
    for store in stores:
        await store.close()
