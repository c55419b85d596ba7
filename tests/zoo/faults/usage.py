from tests.zoo.careful import Metered
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies

USAGE_KEPT, COUNTS, OUTCOME, ONCE = "reply/usage-kept", "ledger/counts", "ledger/outcome", "ledger/one-record"


@fault("usage-cached-lost-on-wire", USAGE_KEPT, "usage/cached-and-reasoning")
class ModelsThreeCounts(EditsReplies):
    def change(self, turn, value):
        if usage := value.get("response", value).get("usage"):
            usage["input_tokens_details"]["cached_tokens"] = 0
        return value


@fault("usage-incomplete-lost-on-wire", USAGE_KEPT, "usage/incomplete")
class FillsUsageOnCompletion(EditsReplies):
    def change(self, turn, value):
        if (response := value.get("response", value)).get("status") == "incomplete":
            response["usage"] = None
        return value


@fault("usage-incomplete-not-billed", COUNTS, "ledger/ending/incomplete", "ledger/ending/failed")
class BillsCompletedOnly(Metered):
    def counts(self, response):
        return super().counts(response) if response.get("status") == "completed" else {}


@fault("usage-cached-not-in-ledger", COUNTS, "ledger/completed")
class BooksNoCacheHits(Metered):
    def counts(self, response):
        return super().counts(response) | {"cached_tokens": 0}


@fault("usage-reasoning-not-in-ledger", COUNTS, "ledger/completed/stream")
class AddsReasoningOnTop(Metered):
    def counts(self, response):
        counts = super().counts(response)
        return counts | {"output_tokens": counts["output_tokens"] + counts.pop("reasoning_tokens")}


@fault("usage-unknown-booked-as-zero", COUNTS, "ledger/ending/no-usage", "ledger/ending/cut")
class StartsAtZero(Metered):
    def book(self, turn, otherwise):
        turn.record = {"input_tokens": 0, "output_tokens": 0} | turn.record
        super().book(turn, otherwise)


@fault("usage-crlf-unmetered", COUNTS, "ledger/completed/stream-crlf-in-pieces")
class MetersLfOnly(Metered):
    def final_response(self, turn, data):
        return None if data.endswith(b"\r\n") else super().final_response(turn, data)


@fault("term-failed-counted-success", OUTCOME, "ledger/ending/failed", "ledger/ending/cut")
class BooksTheStatusLine(Metered):
    def book(self, turn, otherwise):
        self.records.append(turn.record | {"outcome": "completed"})


@fault("cancel-after-terminal-misbooked", OUTCOME, "ledger/hang-up-at-the-end")
class BooksEveryHangUp(Metered):
    def book(self, turn, otherwise):
        if otherwise == "cancelled":
            turn.record["outcome"] = None
        super().book(turn, otherwise)


@fault("usage-cancelled-unrecorded", ONCE, "ledger/hang-up")
class BooksAfterTheReply(Metered):
    target = {"patience": 1}

    def book(self, turn, otherwise):
        if otherwise != "cancelled":
            super().book(turn, otherwise)


@fault("hdr-zstd-bypasses-accounting", ONCE, "ledger/compressed-request")
class RelaysCompressedUnseen(Metered):
    target = {"patience": 1}

    def book(self, turn, otherwise):
        if "content-encoding" not in turn.request.headers:
            super().book(turn, otherwise)


@fault("usage-billed-per-attempt", ONCE, "ledger/failover")
class BooksEachAttempt(Metered):
    def book(self, turn, otherwise):
        for _ in range(self.candidates(turn).index(turn.upstream) + 1):
            super().book(turn, otherwise)
