import asyncio
import sys

import psutil
import pytest

from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.bridge.validator import Validator, by_digest
from hopspec_gateway.errors import Refusal
from hopspec_wire.catalog import Tool


def grammar(name, syntax, definition):
    format = {"type": "grammar", "syntax": syntax, "definition": definition}
    return Tool("custom", name, None, {"name": name, "format": format}, "tools[0]")


WORD = grammar("word", "regex", "[a-z]+")
RUNAWAY = (grammar("slow", "regex", r"(a|aa)+\1b"), "a" * 200 + "cb")


@pytest.fixture
async def validator(request):
    started = Validator(Limits(**getattr(request, "param", {})))
    yield started
    await started.close()


@pytest.mark.parametrize("validator", [{"check_cpu_seconds": 600, "check_seconds": 600}], indirect=True)
async def test_a_runaway_holds_up_nobody_and_ends_with_its_request(validator, monkeypatch):
    monkeypatch.setenv("UPSTREAM_KEY", "secret")
    others = set(psutil.Process().children())
    await validator.check_declarations("ci", by_digest([WORD]))
    runaway = asyncio.create_task(validator.first_fault("ci", [RUNAWAY]))
    await asyncio.sleep(0)
    assert await validator.first_fault("ci", [(WORD, "abc")]) is None
    assert "does not match" in (await validator.first_fault("ci", [(WORD, "1"), (WORD, "a")])).message
    assert await validator.first_fault("ci", [(WORD, "abc")]) is None
    assert not runaway.done()
    ours = set(psutil.Process().children()) - others
    assert not any("UPSTREAM_KEY" in worker.environ() for worker in ours)
    runaway.cancel()
    await asyncio.wait([runaway])
    assert sum(not worker.is_running() for worker in ours) == 1


@pytest.mark.parametrize("validator", [{"check_cpu_seconds": 0.1}, {"check_seconds": 0.1}], indirect=True)
async def test_a_check_that_takes_too_long_is_ended_and_named(validator):
    fault = await validator.first_fault("ci", [RUNAWAY])
    assert (fault.limit, fault.tool.name) == ("tool_validation_timeout", "slow")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("validator", [{"check_memory_bytes": 100 << 20}], indirect=True)
async def test_a_declaration_that_takes_too_much_memory_is_refused(validator):
    with pytest.raises(Refusal, match="`big`") as caught:
        await validator.check_declarations(
            "ci", by_digest([WORD, grammar("big", "regex", "((a{2000}){2000}){2000}")])
        )
    assert (caught.value.status, caught.value.code) == (422, "tool_validation_memory")


@pytest.mark.parametrize("validator", [{"waiting_checks_per_key": 1}], indirect=True)
async def test_only_the_key_with_a_queue_is_told_busy(validator):
    waiting = asyncio.create_task(validator.first_fault("ci", [(WORD, "a")]))
    await asyncio.sleep(0)
    with pytest.raises(Refusal) as caught:
        await validator.check_declarations("ci", by_digest([WORD]))
    assert caught.value.code == "tool_validation_busy"
    await validator.check_declarations("other", by_digest([WORD]))
    assert await waiting is None
