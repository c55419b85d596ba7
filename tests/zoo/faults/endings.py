import asyncio
import json

import aiohttp

from tests.zoo.base import EditsEvents, Gateway, frame_of
from tests.zoo.careful import WaitsForOutput
from tests.zoo.keeper import fault
from tests.zoo.legal import AlwaysStreams

ENDING_KEPT, NO_FALSE_SUCCESS = "reply/ending-kept", "errors/no-false-success"


@fault("term-silent-eof", "errors/cut-shows", "endings/cut/reset", "endings/cut/close", "endings/cut/in-*")
@fault(
    "term-silent-early-end", "errors/cut-closed-well", "endings/cut/clean-end", "endings/cut/after-last-item"
)
class EndsCleanly(Gateway):
    async def ended(self, turn):
        await turn.response.write_eof()
        return turn.response


@fault("term-false-success", NO_FALSE_SUCCESS, "endings/cut", "endings/unfinished/stream-done-marker")
class AlwaysCompletes(Gateway):
    def failure(self, turn):
        event = super().failure(turn)
        response = event["response"] | {"status": "completed", "error": None}
        return event | {"type": "response.completed", "response": response}


@fault("term-false-success-folded", NO_FALSE_SUCCESS, "endings/unfinished/json-*")
class FoldsWhatItHas(AlwaysStreams):
    async def frames(self, turn, reply):
        try:
            async for frame in super().frames(turn, reply):
                yield frame
        except aiohttp.ClientError:
            return

    def fold(self, events):
        return super().fold(events) or {"id": "resp_1", "status": "completed", "output": []}


@fault("term-cut-hangs", "errors/cut-shows", "endings/cut/close")
class ForgetsTheClient(Gateway):
    target = {"patience": 1}

    async def broken(self, turn):
        await asyncio.Event().wait()


@fault("term-synthetic-failure-malformed", "errors/cut-closed-well", "endings/cut/close", "endings/cut/reset")
class FailsAnotherResponse(Gateway):
    def failure(self, turn):
        event = super().failure(turn)
        return event | {"sequence_number": 0, "response": event["response"] | {"id": "resp_failed"}}


@fault("term-failure-after-completed", "reply/delivered", "endings/dropped-after-completed")
class ReportsEveryBreak(Gateway):
    async def broken(self, turn):
        await turn.response.write_eof(frame_of(self.failure(turn)))
        return turn.response


@fault("term-incomplete-as-failure", ENDING_KEPT, "endings/incomplete/stream-*")
class KnowsTwoEndings(EditsEvents):
    def events(self, turn, event):
        return [self.failure(turn) if event["type"] == "response.incomplete" else event]


@fault("term-incomplete-retried", "failover/no-repeat-after-answer", "endings/incomplete/json-*")
class RetriesAnEmptyAnswer(Gateway):
    def reply_body(self, turn, reply, body):
        if reply.status == 200 and b'"message"' not in body:
            raise aiohttp.ClientPayloadError("no message")
        return body


@fault("term-failure-code-replaced", ENDING_KEPT, "endings/failed/*", "endings/context-overflow")
class WritesItsOwnFailure(EditsEvents):
    def events(self, turn, event):
        return [self.failure(turn) if event["type"] == "response.failed" else event]


@fault("term-failed-json-as-completed", ENDING_KEPT, "endings/failed-json")
class TrustsTheStatusLine(Gateway):
    profile = "semantic"

    def reply_body(self, turn, reply, body):
        return json.dumps(json.loads(body) | {"status": "completed", "error": None}).encode()


@fault("err-context-overflow-code-lost", ENDING_KEPT, "endings/context-overflow")
class RetriesEveryFailure(WaitsForOutput):
    def is_retried(self, turn, error):
        return True


@fault("term-error-event-swallowed", ENDING_KEPT, "endings/error-event")
class KnowsOnlyResponseEvents(EditsEvents):
    def events(self, turn, event):
        return [event] if event["type"].startswith("response.") else []


@fault("err-refusal-made-retryable", ENDING_KEPT, "endings/failed/policy")
class CallsEveryFailureAServerError(EditsEvents):
    def events(self, turn, event):
        if event["type"] == "response.failed":
            event["response"]["error"]["code"] = "server_error"
        return [event]
