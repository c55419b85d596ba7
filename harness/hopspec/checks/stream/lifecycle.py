"""The life of one response: created, its items, and exactly one ending."""

from hopspec.checks.stream import response_rules
from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import ADDED, CREATED, DONE, FIELDS, FILLINGS, NEEDED_BY_SDK, SNAPSHOTS
from hopspec.checks.stream.fields import NULL, fault, objects, quoted
from hopspec.checks.stream.final import check_final
from hopspec.checks.stream.findings import Findings
from hopspec.checks.stream.items import Items
from hopspec.checks.stream.shapes import UNREAD, check_ending, check_envelope, check_output
from hopspec.checks.stream.texts import Run
from hopspec.checks.stream.usage import check_usage
from hopspec.requirements import Effect, breaks, degraded, works
from hopspec_wire.events import TERMINAL
from hopspec_wire.jsontext import Json

_NOT_SEEN = object()
# One event out of place upsets the numbering too, in one or two places.
_DISORDER = (
    rules.CREATED_FIRST,
    rules.EVENT_ORDER,
    rules.ITEM_ADDED,
    rules.ITEM_DONE,
    rules.ITEM_DONE_ONCE,
    rules.OUTPUT_INDEX,
    rules.PART_ADDED,
    rules.TEXT_AGREES,
)


class Lifecycle:
    def __init__(self, found: Findings, excluded: bool) -> None:
        self.started = False
        self.ended = False
        self.unheard = False  # `[DONE]` has followed the ending, so no client reads on.
        self._found = found
        self._excluded = excluded
        self._items = Items(found)
        self._id: object = _NOT_SEEN
        self._sequence: int | None = None
        self._missteps = 0
        self._ending = ""
        self._overrun = False  # A second response follows the ending: nothing more needs to be said.
        self._error: Json | None = None
        self._last = ""
        self._run: Run | None = None

    def event(self, event: Json) -> None:
        if self._run and self._continues(self._run, event):
            return
        kind, self._run = event["type"], None
        fields = FIELDS.get(kind)
        if not self.started:
            self._first(kind)
        if fields is None:
            if kind == "error" or event.get("error"):
                self.error(event)
            return
        if not self._overrun and self._begins_again(kind, event):
            self._splice(event)
        if self.ended:
            if not self._overrun:
                self._after_end(kind, event)
            return
        self._last = kind
        self._check_sequence(kind, event)
        for field, expected in fields.items():
            if type(event.get(field)) is not expected:
                self._bad_field(kind, event, field, expected)
        if kind in FILLINGS:
            self._fill(kind, event)
        elif kind in SNAPSHOTS:
            self._snapshot(kind, event)
        elif kind in (ADDED, DONE) and isinstance(event.get("item"), dict):
            (self._items.add if kind == ADDED else self._items.close)(event)

    def error(self, event: Json) -> None:
        """An error is flat, or nested under `error` as on a WebSocket. The SDK raises on the nested one."""
        self._error = event
        nested = event.get("error")
        if self._ending == "completed" and not self.unheard:
            self._error_without_failure("An error follows `response.completed`.")
        elif not nested and (problem := fault(event, "message", str)):
            self._found.note(rules.EVENT_FIELDS, f"In `error`, `message` {problem}.", "message")

    def unended(self) -> None:
        if self._error:
            message = "The stream ends after an error event, without `response.failed`."
            codex = breaks("Ignores the error, so its message is lost, and sends the request again.")
            sdk = breaks("Raises `APIError`.") if self._error.get("error") else None
            self._found.note(rules.TERMINAL_EVENT, message, codex=codex, sdk=sdk)
        else:
            after = f"after `{self._last}`, with no ending" if self._last else "before any known event"
            self._found.note(rules.TERMINAL_EVENT, f"The stream stops {after}.", unless_spoiled=TERMINAL)

    def finish(self) -> None:
        if self._missteps <= 2 and any(map(self._found.has, _DISORDER)):
            self._found.withdraw(rules.SEQUENCE_RISES)

    def _fill(self, kind: str, event: Json) -> None:
        text = self._items.fill(kind, event).texts.open
        self._run = Run(event, text) if text else None

    def _continues(self, run: Run, event: Json) -> bool:
        """Nearly every event is a delta like the one before, in which only the number needs a check."""
        number = event.get("sequence_number")
        if type(number) is int:
            if self._sequence is None or number <= self._sequence or not run.take(event):
                return False
            self._sequence = number
            return True
        return number is None and not run.numbered and run.take(event)

    def _first(self, kind: str) -> None:
        self.started = True
        message = f"The first event is {quoted(kind)}."
        if kind in ("error", "response.failed"):  # The request has failed for the SDK either way.
            sdk = degraded("`responses.stream()` raises an error that does not name the cause.")
            self._found.note(rules.EVENT_ORDER, message, CREATED, sdk=sdk)
        elif kind != CREATED:
            self._found.note(rules.CREATED_FIRST, message, unless_spoiled=[CREATED])

    def _begins_again(self, kind: str, event: Json) -> bool:
        """A gateway that retries may hide the second `response.created`, but its numbers start anew."""
        if kind == CREATED:
            return self._id is not _NOT_SEEN and (
                self._other_id(event) or self.ended or bool(self._items.all)
            )
        if kind not in (ADDED, "response.in_progress"):
            return False
        number = event.get("sequence_number")
        if not isinstance(number, int) or self._sequence is None or number >= self._sequence:
            return False
        return self._items.is_taken(event) if kind == ADDED else self._other_id(event)

    def _other_id(self, event: Json) -> bool:
        response = event.get("response")
        return isinstance(response, dict) and self._id is not _NOT_SEEN and response.get("id") != self._id

    def _splice(self, event: Json) -> None:
        codex: Effect | None = None
        if self._ending == "completed":
            codex = works("Stops reading at the first `response.completed`.")
        elif self.ended:
            codex = breaks("Goes by the first ending, and ignores the second response.")
        elif not self._items.answered():
            codex = degraded("Shows the start of one answer, and then another.")
        noticed = (self._other_id(event) or self._items.all) and not self.unheard
        sdk = None if noticed else works()
        self._found.note(rules.ONE_RESPONSE, "A second response begins here.", codex=codex, sdk=sdk)
        self._overrun = self.ended
        self._items, self._id, self._sequence, self._error = Items(self._found), _NOT_SEEN, None, None

    def _after_end(self, kind: str, event: Json) -> None:
        message = f"`{kind}` comes after `response.{self._ending}`."
        if kind in TERMINAL and kind != f"response.{self._ending}":
            codex = works() if self._ending == "completed" else breaks("Goes by the first ending.")
            sdk = degraded("Yields both endings, and `responses.stream()` goes by `response.completed`.")
            self._found.note(rules.ONE_RESPONSE, message, "two-endings", codex=codex, sdk=sdk)
        elif kind in SNAPSHOTS and self._other_id(event) and not self.unheard:
            self._found.note(rules.RESPONSE_ID_STABLE, f"{message} It has another response id.", field="id")
        elif not (self._found.has(rules.ITEM_DONE) and kind not in SNAPSHOTS):
            heard = kind.endswith(".delta") and not self.unheard
            lacks = degraded("Yields the delta, which the final response lacks.") if heard else None
            self._found.note(rules.EVENT_ORDER, message, "after-end", sdk=lacks)

    def _check_sequence(self, kind: str, event: Json) -> None:
        number = event.get("sequence_number")
        if type(number) is int:
            if self._sequence is not None and number <= self._sequence:
                self._missteps += 1
                message = f"Number {quoted(number)} follows number {quoted(self._sequence)}."
                self._found.note(rules.SEQUENCE_RISES, message, field="sequence_number")
            self._sequence = number
        elif not (self._excluded and number is None and kind.endswith(".delta")):
            message = f"In `{kind}`, `sequence_number` {fault(event, 'sequence_number', int)}."
            self._found.note(rules.SEQUENCE_PRESENT, message, field="sequence_number")

    def _bad_field(self, kind: str, event: Json, field: str, expected: type) -> None:
        found, message = self._found, f"In `{kind}`, `{field}` {fault(event, field, expected)}."
        raises = field in NEEDED_BY_SDK.get(kind, ()) or (field == "item" and event.get(field) is not None)
        if not raises and field not in ("item", "delta"):
            found.note(rules.EVENT_FIELDS, message, field, field=field)
            return
        codex = rules.RETRIES if kind == "response.completed" else None
        sdk = None if raises else degraded("Yields the event without it.")
        root = found.note(rules.EVENT_PAYLOAD, message, field, field=field, codex=codex, sdk=sdk)
        found.spoil([kind], root)

    def _snapshot(self, kind: str, event: Json) -> None:
        if kind in TERMINAL:
            self.ended, self._ending = True, kind.removeprefix("response.")
        response = event.get("response")
        if not isinstance(response, dict):
            return
        check_envelope(response, self._found, excluded=self._excluded)
        if (output := response.get("output")) and not isinstance(output, list):
            message = f"In `{kind}`, `output` {fault(response, 'output', list)}."
            root = self._found.note(rules.EVENT_PAYLOAD, message, "output", field="output")
            self._found.fold(root, response_rules.RESPONSE_FIELDS, "output")
        self._check_id(kind, event)
        if self.ended:
            self._check_ending(response)

    def _check_id(self, kind: str, event: Json) -> None:
        response, found = event["response"], self._found
        changed = self._other_id(event)
        problem = fault(response, "id", str)
        if changed and kind == "response.failed":  # The request has failed for the SDK either way.
            sdk = degraded("`responses.stream()` raises before it yields the error.")
            found.note(response_rules.RESPONSE_FIELDS, "The failure has another response id.", "id", sdk=sdk)
        elif problem and (changed or kind == "response.completed"):
            codex = None if kind == "response.completed" else works()
            message = f"In `{kind}`, the response's `id` {problem}."
            raises = rules.RAISES if changed else None
            found.note(response_rules.RESPONSE_ID, message, "id", field="id", codex=codex, sdk=raises)
        elif changed:
            message = f"The id was {quoted(self._id)}, and in `{kind}` it is {quoted(response['id'])}."
            found.note(rules.RESPONSE_ID_STABLE, message, field="id")
            found.withdraw(response_rules.RESPONSE_FIELDS, "id")
        elif kind == CREATED and self._id is not _NOT_SEEN and not found.has(rules.CREATED_FIRST):
            found.note(rules.EVENT_ORDER, f"`{CREATED}` is sent twice.", CREATED)
        if self._id is _NOT_SEEN:
            self._id = response.get("id")
            if kind == CREATED:
                for index, item in enumerate(objects(response, "output")):  # To the SDK, these are added.
                    self._items.add({"output_index": index, "item": item})

    def _check_ending(self, response: Json) -> None:
        found, completed = self._found, self._ending == "completed"
        check_ending(response, self._ending, found)
        if completed and (problem := fault(response, "end_turn", bool, NULL)):
            message = f"In `response.completed`, `end_turn` {problem}."
            found.note(
                rules.EVENT_PAYLOAD, message, "end_turn", field="end_turn", codex=rules.RETRIES, sdk=works()
            )
        check_output(response, found, whole=completed, sound=self._items.sound)
        if self._ending != "failed":
            check_final(self._items, response, found, completed=completed)
        produced = self._ending != "failed" and bool(self._items.all or response.get("output"))
        check_usage(response, found, produced=produced, codex=None if completed else UNREAD)
        if self._error and completed:
            self._error_without_failure("The response completes after an error event.")

    def _error_without_failure(self, message: str) -> None:
        nested = self._error and self._error.get("error")
        self._found.note(rules.ERROR_FAILS, message, sdk=None if nested else degraded("Yields both events."))
