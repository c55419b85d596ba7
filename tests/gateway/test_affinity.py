import pytest

from hopspec_gateway import affinity
from hopspec_mock import Reply
from hopspec_wire import items
from tests.gateway.rig import KEY, OTHER_KEY

HELLO = items.input_message("hello")
THINKING = {"store": False, "reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}


async def issued(rig, **fields):
    return (await rig.stream(**fields)).response["output"]


@pytest.mark.parametrize("marker", [{"prompt_cache_key": "c"}, {"headers": {"session-id": "c"}}])
async def test_a_conversation_stays_on_its_channel_while_that_is_well(rig, marker):
    await rig.start(group={"order": "round-robin"})
    for _ in range(3):
        await rig.post(**marker)
    assert rig.calls == (3, 0)
    rig.a.script(Reply.error(500))
    for _ in range(3):
        await rig.post(**marker)
    assert rig.calls == (4, 3)


async def test_reasoning_returns_to_its_issuer_after_a_restart_and_a_change_of_model(rig):
    history = [HELLO, *await issued(rig, **THINKING), HELLO]
    await rig.start()
    got = await rig.post(model="reversed", input=history, **THINKING)
    assert (got.status, rig.calls, rig.a.requests[1].json["input"]) == (200, (2, 0), history)


async def test_failover_leaves_out_foreign_reasoning_and_turn_state(rig):
    rig.a.script(Reply(headers={"x-codex-turn-state": "turn-of-a"}), Reply.error(503))
    reasoning, message = await issued(rig, **THINKING)
    turn = {"x-codex-turn-state": "turn-of-a"}
    got = await rig.post(
        input=[HELLO, reasoning, message, HELLO], headers=turn, client_metadata=turn, **THINKING
    )
    (request,) = rig.b.requests
    assert (got.status, request.json["input"]) == (200, [HELLO, message, HELLO])
    assert (request.header("x-codex-turn-state"), request.json["client_metadata"]) == (None, {})
    assert rig.a.requests[1].header("x-codex-turn-state") == "turn-of-a"


async def test_a_compaction_goes_to_its_issuer_or_nowhere(rig):
    history = [*await issued(rig, input=[HELLO, {"type": "compaction_trigger"}]), HELLO]
    assert (await rig.post(model="reversed", input=history)).status == 200
    rig.a.script(Reply.error(503))
    assert (await rig.post(input=history)).status == 503
    assert (await rig.post(model="only-b", input=history)).error["code"] == "state_not_portable"
    assert rig.calls == (3, 0)


@pytest.mark.parametrize(
    "reference",
    [
        lambda response: {"previous_response_id": response["id"]},
        lambda response: {"input": [{"type": "item_reference", "id": response["output"][0]["id"]}]},
        lambda response: {"input": [{"id": response["output"][0]["id"]}]},
        lambda response: {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]},
    ],
)
async def test_stored_state_returns_to_its_issuer_and_only_for_its_owner(rig, reference):
    rig.a.script(
        Reply({"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1"}), Reply("again")
    )
    fields = reference((await rig.post()).json)
    await rig.start()
    assert (await rig.post(key=OTHER_KEY, **fields)).error["code"].endswith("not_found")
    assert ((await rig.post(model="reversed", **fields)).status, rig.calls) == (200, (2, 0))


async def test_no_spelling_of_another_key_s_state_gets_past(rig):
    rig.a.script(Reply({"type": "reasoning", "id": "rs_1", "summary": []}))
    id = (await rig.post()).json["id"].encode()
    for fields in (
        b'"previous_response_id": "%b "' % id,
        b'"input": [{"type": "item\\u005freference", "\\u0069d": "rs_1"}]',
        b'"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]',
        b'"input": ["\\ud83d", {"id": "rs_1"}]',
    ):
        got = await rig.post(key=OTHER_KEY, raw=b'{"model": "alias", %b}' % fields)
        assert got.error["code"].endswith("not_found")
    assert rig.calls == (1, 0)


async def test_a_sole_key_may_continue_a_response_from_elsewhere(rig):
    await rig.start(keys=[{"name": "one", "key": KEY}])
    rig.a.script(Reply("hi"))
    assert (await rig.post(previous_response_id="resp_elsewhere")).status == 200


async def test_old_records_are_pruned(rig, monkeypatch):
    await rig.post()
    gateway = rig.server.gateway

    async def left_after_pruning():
        for part in range(256):
            gateway.affinity.prune(part)
        await gateway.store.committed()
        return gateway.store.database.execute("SELECT count(*) FROM issued").fetchone()[0]

    assert await left_after_pruning() > 0
    monkeypatch.setattr(affinity, "RETENTION_SECONDS", -1)
    assert await left_after_pruning() == 0
