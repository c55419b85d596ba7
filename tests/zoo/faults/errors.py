import json

from aiohttp import web

from tests.zoo.base import Gateway, Refusal
from tests.zoo.keeper import fault

CLIENT_ERROR_KEPT, FAILURE_SHOWS = "errors/client-error-kept", "errors/failure-shows"


@fault("err-4xx-masked-as-5xx", CLIENT_ERROR_KEPT, "errors/refusal", "failover/client-error")
@fault("err-429-masked-as-5xx", "errors/rate-limit-shown", "errors/rate-limit")
class CallsEveryErrorABadGateway(Gateway):
    async def relay(self, turn, reply):
        if reply.status != 200:
            raise Refusal(502, f"The upstream answered {reply.status}.")
        return await super().relay(turn, reply)


@fault("err-code-lost", CLIENT_ERROR_KEPT, "errors/refusal/*-co*", "errors/refusal/json-long-message")
@fault("err-quota-reset-lost", "errors/quota-kept", "errors/quota")
@fault("err-retry-after-dropped", "errors/retry-after-kept", "errors/rate-limit")
class KeepsOnlyTheMessage(Gateway):
    async def relay(self, turn, reply):
        if reply.status != 200:
            raise Refusal(reply.status, json.loads(await reply.read())["error"]["message"])
        return await super().relay(turn, reply)


@fault("err-outage-as-400", FAILURE_SHOWS, "errors/outage", "errors/all-refused")
class BlamesTheRequest(Gateway):
    async def handle(self, request):
        response = await super().handle(request)
        if response.status >= 500:
            response.set_status(400)
        return response


@fault("err-status-lost", "errors/no-false-success", "errors/outage/stream-503", "errors/refusal")
class SendsItsHeadFirst(Gateway):
    async def relay(self, turn, reply):
        if reply.status != 200:
            return web.Response(body=await reply.read(), content_type="text/event-stream")
        return await super().relay(turn, reply)


@fault("err-html-200-relayed", "errors/no-reply-named", "errors/no-reply")
class TrustsA200(Gateway):
    async def relay(self, turn, reply):
        headers = self.reply_headers(turn, reply)
        return web.Response(status=reply.status, headers=headers, body=await reply.read())


@fault("err-body-cut-at-a-limit", CLIENT_ERROR_KEPT, "errors/refusal/json-long-message")
class ReadsTheStartOfAnError(Gateway):
    def reply_body(self, turn, reply, body):
        return body if reply.status == 200 else body[:4096]
