import json

from tests.zoo.base import Gateway
from tests.zoo.careful import Affine
from tests.zoo.faults.failover import TakesTurns
from tests.zoo.keeper import fault

USABLE, RECOVERY = "affinity/no-foreign-state", "affinity/after-recovery"


@fault("enc-no-affinity", USABLE, "affinity/steady")
@fault("cache-no-sticky-routing", "caching/one-upstream", "caching/one-upstream")
class Balances(TakesTurns):
    features = Affine.features


@fault("enc-back-to-the-first", USABLE, RECOVERY)
@fault("cache-back-to-the-first", "caching/stays-after-failover", "caching/after-failover")
@fault("hdr-turn-state-wrong-account", "affinity/turn-state-bound", "affinity/turn-state")
class RemembersNothing(Gateway):
    features = Affine.features


@fault("enc-failover-replays-foreign", USABLE, "affinity/issuer-down/reasoning")
class LeavesNothingOut(Affine):
    def left_out(self, turn):
        return []


@fault("enc-failover-keeps-item-id", USABLE, "affinity/issuer-down/reasoning")
class RemovesOnlyTheCiphertext(Affine):
    def request_body(self, turn):
        body = json.loads(turn.raw) | {"model": turn.upstream["model"]}
        for item in body["input"] if self.left_out(turn) else ():
            item.pop("encrypted_content", None)
        return json.dumps(body).encode()


@fault("cmp-blob-sent-to-other-backend", USABLE, "affinity/issuer-down/compaction")
class BindsResponsesOnly(Affine):
    def binding(self, turn):
        return [turn.body.get("previous_response_id")]


@fault("cmp-blob-dropped-on-failover", "affinity/compaction-not-dropped", "affinity/issuer-down/compaction")
class LeavesEverythingOut(BindsResponsesOnly):
    def left_out(self, turn):
        return [blob for blob in self.blobs(turn, "compaction") if self.is_foreign(turn, blob)]


@fault("state-previous-id-no-affinity", USABLE, "affinity/issuer-down/response-id")
@fault("state-previous-id-by-session", "affinity/issuer-known", "affinity/no-session/response-id")
class BindsCompactionsOnly(Affine):
    def binding(self, turn):
        return self.blobs(turn, "compaction")


@fault("enc-affinity-lost-on-model-switch", USABLE, f"{RECOVERY}/other-model")
class RemembersByModel(Affine):
    def remember(self, turn, value):
        super().remember(turn, turn.body["model"] + value)

    def issuer(self, turn, value):
        return value and super().issuer(turn, turn.body["model"] + value)


@fault("enc-learns-from-streams-only", USABLE, f"{RECOVERY}/*-json", f"{RECOVERY}/from-compact")
class WatchesStreamsOnly(Affine):
    def reply_body(self, turn, reply, body):
        return body


@fault("enc-affinity-by-session-only", "affinity/issuer-known", "affinity/no-session", "affinity/two-issuers")
class KnowsSessionsOnly(Affine):
    """Leaves reasoning out when it moves a session, and takes all of it for the new upstream's from then on."""

    def issuer(self, turn, value):
        return value and super().issuer(turn, self.session_of(turn))


@fault("state-previous-id-cross-key", "affinity/responses-owned", "affinity/other-caller")
class KnowsNoOwners(Affine):
    def check_owner(self, turn):
        pass
