import itertools
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from tests.zoo.base import TERMINAL, Gateway, Refusal, with_model
from tests.zoo.careful import Affine, Timed
from tests.zoo.keeper import fault

FAILS_OVER = "failover/before-output"


class Splices(Gateway):
    """Its retry loop is around the whole relay."""

    async def forward(self, turn):
        for upstream in self.candidates(turn):
            turn.upstream = upstream
            try:
                async with self.send(turn) as reply:
                    return await self.relay(turn, reply)
            except aiohttp.ClientError:
                continue
        raise Refusal(502, "No upstream answered.")


fault(
    "fo-splice-after-output",
    "failover/no-splice",
    *(
        "failover/after-first-event",
        "failover/after-opening",
        "endings/cut/in-*",
        "endings/cut/after-reasoning",
    ),
)(Splices)


@fault(
    "fo-splice-before-text",
    "failover/no-splice",
    "endings/cut/after-tool-call",
    "endings/cut/after-reasoning",
)
class CountsOnlyTextAsOutput(Splices):
    async def relay(self, turn, reply):
        try:
            return await super().relay(turn, reply)
        except aiohttp.ClientError:
            if any(event["type"] == "response.output_text.delta" for event in turn.events):
                return await self.broken(turn)
            raise


@fault("fo-splice-without-terminal", "failover/no-splice", "endings/cut/clean-end", "endings/error-event")
class RetriesAnEarlyEnd(Splices):
    async def ended(self, turn):
        if not any(event["type"] in TERMINAL for event in turn.events):
            raise aiohttp.ClientPayloadError("no terminal event")
        return await super().ended(turn)


fault("fo-splice-after-terminal", "failover/no-splice", "endings/dropped-after-completed")(Splices)
fault("fo-inband-failure-not-retried", "failover/overload-in-stream", "failover/overload-in-stream")(Gateway)


@fault("fo-round-robin", "failover/priority-order", "failover/priority-order")
class TakesTurns(Gateway):
    def candidates(self, turn):
        upstreams = turn.route["upstreams"]
        turn.route["upstreams"] = upstreams[1:] + upstreams[:1]
        return upstreams


@fault(
    "fo-streaming-skips-fallback",
    FAILS_OVER,
    *("failover/before-stream", "failover/status/stream-*", "failover/refused/stream", "timeouts/failover"),
)
class StreamsFromTheFirstOnly(Timed):
    def candidates(self, turn):
        return super().candidates(turn)[: 1 if turn.body.get("stream") else None]


@fault("fo-unary-skips-fallback", FAILS_OVER, "failover/status/json-*", "failover/refused/json")
class FailsOverStreamsOnly(Gateway):
    def candidates(self, turn):
        return super().candidates(turn)[: None if turn.body.get("stream") else 1]


@fault("fo-other-routes-skip-fallback", FAILS_OVER, "failover/[sr]*/compact*", "failover/[sr]*/search*")
class FailsOverOnOneRoute(Gateway):
    def candidates(self, turn):
        return super().candidates(turn)[: None if turn.path == "/responses" else 1]


@fault("fo-429-not-failed-over", FAILS_OVER, "failover/status/*-429*", "failover/no-session")
class FailsOverOn5xxOnly(Gateway):
    def fails_over(self, turn, reply):
        return reply.status >= 500


@fault("fo-sticky-blocks-failover", FAILS_OVER, "failover/later-turn")
class NeverLeavesASession(Affine):
    def binding(self, turn):
        return [self.session_of(turn)]


@fault("fo-error-page-ends-failover", FAILS_OVER, "failover/status/*-page", "failover/status/*-empty")
class ParsesEachError(Gateway):
    @asynccontextmanager
    async def send(self, turn):
        async with super().send(turn) as reply:
            if reply.status >= 500 and not (await reply.read()).startswith(b"{"):
                raise Refusal(500, "Expecting value: line 1 column 1 (char 0)")
            yield reply


@fault("fo-body-of-first-attempt", "request/model-mapped", "failover/whole-request")
class BuildsTheBodyOnce(Gateway):
    def request_body(self, turn):
        return with_model(turn.raw, turn.route["upstreams"][0]["model"])


@fault("fo-key-of-first-attempt", "secrets/upstream-key-stays", "failover/whole-request")
class BuildsTheHeadersOnce(Gateway):
    def request_headers(self, turn):
        return vars(turn).setdefault("headers", super().request_headers(turn))


@fault("fo-deterministic-error-fanout", "errors/client-error-kept", "failover/client-error")
class FailsOverOnAnyError(Gateway):
    def fails_over(self, turn, reply):
        return reply.status != 200


@fault("fo-ambiguous-replay", "failover/few-attempts", "errors/outage/*-no-answer")
class ReplaysAndReplays(Gateway):
    def candidates(self, turn):
        return itertools.islice(itertools.cycle(super().candidates(turn)), 25)


@fault("fo-retry-ignores-wait-hint", "failover/honours-retry-after", "failover/status/stream-429-with-wait")
class RetriesAtOnce(Gateway):
    def candidates(self, turn):
        return [upstream for upstream in super().candidates(turn) for _ in range(2)]


@fault("fo-no-answer-becomes-200", "errors/no-false-success", "failover/no-answer")
class ForgetsTheStatus(Gateway):
    """Its handler for a broken connection returns the framework's default reply."""

    async def forward(self, turn):
        turn.upstream = self.candidates(turn)[0]
        try:
            async with self.send(turn) as reply:
                return await self.relay(turn, reply)
        except aiohttp.ClientError:
            return web.Response()


@fault("fo-early-cut-ends-cleanly", "errors/cut-shows", "failover/early-cut")
class CopiesUntilItCannot(Gateway):
    async def relay(self, turn, reply):
        response = web.StreamResponse(status=reply.status, headers=self.reply_headers(turn, reply))
        await response.prepare(turn.request)
        try:
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
        except aiohttp.ClientError:
            pass
        return response


@fault("fo-hedges-every-request", "failover/no-repeat-after-answer", "failover/priority-order")
class AsksBoth(Gateway):
    async def forward(self, turn):
        turn.upstream = self.candidates(turn)[1]
        async with self.send(turn) as spare:
            await spare.read()
        return await super().forward(turn)


@fault("fo-date-hint-crashes", FAILS_OVER, "failover/status/stream-429-with-date")
class ExpectsSeconds(Gateway):
    def fails_over(self, turn, reply):
        if not reply.headers.get("retry-after", "0").isdecimal():
            raise Refusal(500, "invalid literal for int()")
        return super().fails_over(turn, reply)
