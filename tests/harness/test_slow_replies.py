from types import SimpleNamespace

import pytest

from hopspec.exchange import Attempt, Exchange, Terms
from hopspec_mock import Byte, Gate, MockServer, Reply


@pytest.mark.parametrize(("arrived", "end"), [(10_000, "complete"), (100, "timeout")])
async def test_only_a_reply_that_is_still_arriving_gets_more_time(arrived, end):
    gate, body = Gate(), b"x" * 20_000
    attempt = Attempt(None, SimpleNamespace(sent=SimpleNamespace(body=body)))
    async with MockServer() as mock:
        mock.script(Reply(body=body).wait(Byte(arrived), gate))
        exchange = Exchange(
            "POST", mock.base_url, "/responses", [], b"{}", Terms(), lambda _: [attempt], patience=30
        )
        await exchange.until(lambda: len(exchange.body) == arrived)
        waits, until = [], exchange.until

        async def first_wait_runs_out(wanted, seconds):
            waits.append(wanted)
            if len(waits) == 1:
                return False
            gate.open()
            return await until(wanted, seconds)

        exchange.until = first_wait_runs_out
        await exchange.finish()
    assert exchange.end == end
