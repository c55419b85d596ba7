"""One bridged turn: reserve the results, ask the model, check its reply, and only then issue its calls."""

import asyncio
from collections.abc import Sequence

from hopspec_gateway.answer import folded
from hopspec_gateway.bridge import output
from hopspec_gateway.bridge.history import call_entry, canonical
from hopspec_gateway.bridge.identity import Scope, conversation
from hopspec_gateway.bridge.request import BridgedRequest
from hopspec_gateway.bridge.shared import Shared
from hopspec_gateway.bridge.store import Outcome
from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.errors import Refusal, UpstreamFailure
from hopspec_gateway.protocols.base import error_of
from hopspec_gateway.reply import GivenHeaders, Reply, not_a_reply, parse_object
from hopspec_wire import items, sse, textcalls
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

_TIMED_OUT = (504, 524)  # A proxy gave up on the model, which may have gone on.
_CUT_SHORT = ("upstream_disconnected", "upstream_timeout")  # Not the upstream's word, but a carrier's.
_QUOTED = 20_000  # How much of a refused reply the model is shown.


class Turn:
    def __init__(self, shared: Shared, inner: Carrier, attempt: Attempt, request: Json) -> None:
        self._shared, self._inner, self._attempt = shared, inner, attempt
        call = attempt.call
        self._scope = Scope(call.key.name, attempt.channel.name, conversation(call.headers.items(), request))
        self._request = BridgedRequest(request, shared.limits)
        self._lease = items.new_id("lease")
        self._outcome: Outcome | None = "issued"  # What becomes of the results if the turn ends now.
        self._answers: list[Json] = []
        self._headers: GivenHeaders = ()

    async def run(self) -> Reply:
        shared, store = self._shared, self._shared.store
        await shared.validator.check_declarations(self._scope.key, self._request.offer.declarations())
        try:
            async with asyncio.timeout(shared.limits.turn_seconds):
                await self._reserve()
                return await self._converse()
        except TimeoutError:
            raise UpstreamFailure("tool_turn_timeout", "The upstream's turn took too long.", 504) from None
        except asyncio.CancelledError:
            # The user pressed Esc. The results are never sent again, but the conversation may go on.
            self._outcome = "consumed" if self._outcome == "unknown" else self._outcome
            raise
        finally:
            if self._outcome:
                await asyncio.shield(shared.stored(store.settle, self._scope, self._lease, self._outcome))

    async def _reserve(self) -> None:
        shared = self._shared
        try:
            if await shared.stored(shared.store.reserve, self._scope, self._request.history, self._lease):
                self._attempt.final = True
        except Refusal:
            self._outcome = None  # Nothing was reserved.
            raise

    async def _converse(self) -> Reply:
        rejected = None
        for _ in range(2):
            marker = textcalls.new_marker()
            answer = await self._ask(marker, rejected)
            if isinstance(answer, Reply):
                return answer
            parts = _message_parts(answer)
            if ending := _ending(answer, parts):
                return await self._respond(**ending)
            text = items.text_of(parts)
            try:
                return await self._respond(status="completed", output=await self._read(marker, text))
            except textcalls.Malformed as error:
                rejected = {"reply": text[:_QUOTED], "why": str(error)[:1000]}
        assert rejected
        why = self._attempt.target.route.secrets.redact(rejected["why"].encode(errors="replace")).decode()
        raise Refusal(502, "invalid_tool_output", f"The model's reply was refused twice: {why}")

    async def _ask(self, marker: str, rejected: Json | None) -> Json | Reply:
        """The upstream's response, or its error for the gateway to pass on."""
        asking = self._attempt.asking(self._request.for_upstream(marker, rejected))
        self._learn("unknown")
        try:
            reply = await self._inner.send(asking)
        except Refusal as refusal:
            self._learn("unknown" if isinstance(refusal, UpstreamFailure) and refusal.sent else "issued")
            raise
        asking.replies.append(reply)
        if not 200 <= reply.status < 300:
            self._learn("unknown" if reply.status in _TIMED_OUT else "issued")
            return reply
        body = await reply.whole()
        answer = parse_object(body) or parse_object(folded(body)) or {}
        self._learn(_outcome_of(answer))
        if "output" not in answer and "status" not in answer:
            if answer.get("error"):
                return Reply.of_json(answer, headers=reply.headers)
            raise not_a_reply()
        self._answers.append(answer)
        self._headers = reply.headers
        self._attempt.record["spent"] = output.total_usage(self._answers)
        return answer

    def _learn(self, outcome: Outcome) -> None:
        """Once the model has answered, nothing that happens to a second asking undoes that."""
        if self._outcome != "consumed":
            self._outcome = outcome

    async def _read(self, marker: str, text: str) -> list[Json]:
        """The output that a reply stands for. One bad call spoils all of it."""
        offer, most = self._request.offer, self._shared.limits.reply_chars
        if len(text) > most:
            raise Refusal(502, "tool_output_too_large", f"The model's reply is over {most} characters.")
        reply = textcalls.read_reply(marker, text)
        calls = offer.match(reply)
        checks = [(offer.format, reply.text)] if offer.format and not calls else calls
        if fault := await self._shared.validator.first_fault(self._scope.key, checks):
            raise (
                Refusal(502, fault.limit, fault.message)
                if fault.limit
                else textcalls.Malformed(fault.message)
            )
        made = output.output_items(reply.text, calls)
        if len({canonical(call_entry(item | {"call_id": ""})) for item in _calls(made)}) < len(calls):
            raise textcalls.Malformed("the same call is made twice")
        return made

    async def _respond(self, **fields: object) -> Reply:
        attempt, shared = self._attempt, self._shared
        response = self._request.response(
            attempt.call.model, usage=output.total_usage(self._answers), **fields
        )
        stream = output.checked_events(response, self._request.offer.catalog)
        if self._outcome == "consumed":
            calls = {item["call_id"]: canonical(call_entry(item)) for item in _calls(response["output"])}
            await shared.stored(shared.store.commit, self._scope, self._lease, response["id"], calls)
            self._outcome = None
        attempt.record.pop("spent")
        if not attempt.stream:
            return Reply.of_json(response, headers=self._headers)
        return Reply.of_bytes(b"".join(map(sse.encode, stream)), headers=self._headers)


def _outcome_of(answer: Json) -> Outcome:
    if not _failed(answer):
        return "consumed"
    return "unknown" if error_of(answer).get("code") in _CUT_SHORT else "issued"


def _failed(answer: Json) -> bool:
    return bool(answer.get("error")) or answer.get("status") == "failed"


def _ending(answer: Json, parts: list[Json]) -> Json | None:
    """How a response ends that has no reply to read. Asking again would not help, and half a call is none."""
    if _failed(answer):
        error = error_of({"error": answer.get("error") or "The upstream failed."})
        return {"status": "failed", "error": {"code": "server_error"} | error}
    if answer.get("status") == "incomplete":
        return {"status": "incomplete", "incomplete_details": answer.get("incomplete_details")}
    # As text, since Codex drops a message that holds a refusal part.
    refusal = "".join(part["refusal"] for part in parts if isinstance(part.get("refusal"), str))
    return {"status": "completed", "output": output.output_items(refusal, [])} if refusal else None


def _message_parts(answer: Json) -> list[Json]:
    messages = (item for item in _objects(answer.get("output")) if item.get("type") == "message")
    return [part for message in messages for part in _objects(message.get("content"))]


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _calls(made: Sequence[Json]) -> list[Json]:
    return [item for item in made if item["type"] in CALLS]
