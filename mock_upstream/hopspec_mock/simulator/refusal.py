"""How the vendor says no."""

from hopspec_mock.reply import Headers, Reply


class Refusal(Exception):
    def __init__(
        self,
        message: str,
        code: str | None = None,
        param: str | None = None,
        *,
        status: int = 400,
        headers: Headers = (),
    ) -> None:
        super().__init__(message)
        kind = "invalid_request_error" if status < 500 else None
        self.reply = Reply.error(status, code, message, type=kind, param=param, headers=headers)
