"""How the bridge says no."""

from hopspec_gateway.errors import CannotCarry, Refusal


class NotHere(CannotCarry):
    """Refused by this channel before its model was asked. Another channel may take the request."""

    def __init__(self, status: int, code: str, param: str, message: str) -> None:
        Refusal.__init__(self, status, code, f"{param}: {message}", param)


def unusable(code: str, param: str, message: str) -> NotHere:
    """A request that is JSON, but that cannot be bridged."""
    return NotHere(422, code, param, message)


def conflict(code: str, param: str, message: str) -> Refusal:
    """A request that disagrees with the store. No other channel may be tried: it would not know."""
    return Refusal(409, code, f"{param}: {message}", param)
