"""Spend limits that hold although a request's cost is known only at its end, and sometimes never.

A running request holds what it is likely to cost, so that many at once cannot each spend the last of the
limit. One whose usage never arrives is charged an estimate, so that hanging up before the end is not free.
"""

import re
from collections import defaultdict
from decimal import Decimal

from hopspec_gateway.answer import Answer
from hopspec_gateway.body import Body
from hopspec_gateway.call import Call
from hopspec_gateway.config import Price
from hopspec_gateway.errors import Refusal
from hopspec_gateway.ledger import Ledger, cost
from hopspec_gateway.protocols.base import BYTES_A_TOKEN, Usage, count
from hopspec_gateway.routing import Pool

_TOKENS_AN_ATTACHMENT = 1500
_LIKELY_OUTPUT = 4096
_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_ATTACHMENT = re.compile(
    rb'(?:;base64,|"data": ?")[A-Za-z0-9+/]{%d,}' % (_TOKENS_AN_ATTACHMENT * BYTES_A_TOKEN)
)


class Hold:
    """One running request's claim on its key's limit."""

    def __init__(self, call: Call, pool: Pool) -> None:
        self.key = call.key.name
        self._input = _input_tokens(call.body)
        output = max(count(call.body.get(name)) or 0 for name in _OUTPUT_LIMITS) or _LIKELY_OUTPUT
        prices = [target.member.price for target in pool.targets]
        likely = Usage(self._input, output=output)
        self.amount = max((price and cost(likely, price)) or Decimal() for price in prices)

    def unreported(self, usage: Usage, answer: Answer | None, price: Price) -> Decimal:
        """What an attempt cost beyond its `usage`, going by the size of the request and of the output."""
        seen = (answer.meter.delta_tokens or len(answer.body) // BYTES_A_TOKEN) if answer else 0
        output = max(usage.output or 0, seen)
        likely = usage._replace(input=self._input if usage.input is None else usage.input, output=output)
        return (cost(likely, price) or Decimal()) - (cost(usage, price) or 0)


class Budgets:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held: dict[str, Decimal] = defaultdict(Decimal)

    def hold(self, call: Call, pool: Pool) -> Hold | None:
        """None for a key with no limit. Raises Refusal if nothing is left of it."""
        key = call.key
        if key.spend_limit is None:
            return None
        left = key.spend_limit - self._ledger.spent(key.name)
        if left <= 0:
            raise Refusal(429, "insufficient_quota", "This key has reached its spend limit.")
        if left <= self._held[key.name]:
            message = (
                "This key's running requests may use up its spend limit. Try again when they have ended."
            )
            raise Refusal(429, "rate_limit_exceeded", message, headers={"Retry-After": "1"})
        hold = Hold(call, pool)
        self._held[key.name] += hold.amount
        return hold

    def release(self, hold: Hold) -> None:
        self._held[hold.key] -= hold.amount


def _input_tokens(body: Body) -> int:
    """An image is not priced by its length."""
    sizes = [found.end() - found.start() for found in _ATTACHMENT.finditer(body.raw)]
    return (len(body.raw) - sum(sizes)) // BYTES_A_TOKEN + len(sizes) * _TOKENS_AN_ATTACHMENT
