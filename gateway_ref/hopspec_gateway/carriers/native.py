"""Native passthrough: the request as the client wrote it, to the path that the client called."""

from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.reply import Reply


class Native(Carrier):
    async def send(self, attempt: Attempt) -> Reply:
        return await attempt.post(attempt.call.endpoint, attempt.body)
