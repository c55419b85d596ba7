"""The ways in which a request can end without an upstream's answer."""

from collections.abc import Mapping

from hopspec_wire import items
from hopspec_wire.jsontext import Json


class Refusal(Exception):
    """The gateway's own answer. It ends the request and counts against no channel."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.param = param
        self.headers = headers or {}

    def body(self) -> Json:
        return items.error(self.message, self.code, type=items.error_type(self.status), param=self.param)


class CannotCarry(Refusal):
    """This channel would lose the meaning of `param`. Another channel may not."""

    def __init__(self, param: str, reason: str) -> None:
        super().__init__(
            400, "unsupported_parameter", f"This model's route cannot carry `{param}`: {reason}", param
        )


class UpstreamFailure(Refusal):
    """The channel failed, and another may not. The message never names the upstream."""

    def __init__(self, code: str, message: str, status: int = 502, *, sent: bool = True) -> None:
        super().__init__(status, code, message)
        self.sent = sent  # False when the upstream cannot have received the request.


class Resting(Refusal):
    """No channel may be asked yet. A rate limit that one gave is repeated, as it names the reset time."""

    def __init__(self, seconds: int, limit: tuple[int, Json] | None) -> None:
        status = limit[0] if limit else 503
        self._body = limit[1] if limit else None
        message = "Every upstream of this model is resting after errors."
        super().__init__(status, "no_channel_available", message, headers={"Retry-After": str(seconds)})

    def body(self) -> Json:
        return self._body or super().body()


def shutting_down() -> Refusal:
    return Refusal(503, "shutting_down", "The gateway is shutting down.", headers={"Retry-After": "1"})


def ledger_unavailable() -> Refusal:
    message = "The gateway cannot use its ledger. Its log has the cause."
    return Refusal(503, "ledger_unavailable", message, headers={"Retry-After": "5"})


def internal_error() -> Refusal:
    return Refusal(500, "gateway_error", "The gateway failed. Its log has the cause.")
