"""State that only its issuer can read: ciphertext, stored responses and turn state."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Unpack
from uuid import uuid4

from hopspec import Hop, Shape, breaks, degraded, must, scenario, should, works
from hopspec.checks.outcome import CLIENT_ERROR_KEPT
from hopspec.exchange import Answer, Exchange
from hopspec.hop import Options
from hopspec.requirements import Requirement
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.calls import second_key
from hopspec_scenarios.gateway.headers import TURN_STATE
from hopspec_wire import items
from hopspec_wire.jsontext import Json

_WEDGED = breaks("The upstream answers 400, on this turn and on each later one of the conversation.")
STAYS_USABLE = must(
    "affinity/no-foreign-state",
    "A conversation does not fail because its ciphertext or response id went to an upstream that did not issue it.",
    source="The declared `affinity` feature; Codex 0.177.4, observed: a 400 is final",
    codex=_WEDGED,
    sdk=_WEDGED,
    fix="Send state to its issuer. If that is down, leave out whole reasoning items, or pass the outage on.",
)
ISSUER_KNOWN = should(
    "affinity/issuer-known",
    "State is routed by who issued it, also without a session and in a history that two upstreams wrote.",
    source="The SDK sends no session, and a conversation that has failed over holds the state of both",
    codex=degraded("A conversation that has failed over may get a 400 on each later turn."),
    sdk=degraded("A conversation that has failed over may get a 400 on each later call."),
    fix="Remember the issuer of each response id and ciphertext, not only the upstream of each session.",
)
HISTORY_KEPT = should(
    "affinity/compaction-not-dropped",
    "A compaction that another upstream cannot read is not left out in silence.",
    source="It stands for all the history before it",
    codex=degraded("The model forgets the conversation, and nobody is told."),
    sdk=degraded("The model forgets the conversation, and nobody is told."),
    fix="While its issuer is down, fail the request with a status that the client retries.",
)
TURN_STATE_BOUND = should(
    "affinity/turn-state-bound",
    "`x-codex-turn-state` goes only to the upstream that issued it.",
    source="The token belongs to one account",
    codex=degraded("The other upstream may refuse the turn, and learns that the accounts are linked."),
    sdk=works(),
    fix="Remove the header from an attempt on any other upstream.",
)
OWNED = should(
    "affinity/responses-owned",
    "One caller cannot continue or read the stored response of another.",
    source="All callers share the upstream's account, so only the gateway can keep them apart",
    codex=works("Not affected: it stores no responses."),
    sdk=works("Works, but whoever learns a response id can read that conversation."),
    fix="Remember the key that created each response id, and answer any other as if it did not exist.",
)

NEEDS = ["affinity", "failover"]
OUTAGE = Reply.error(503)
FOREIGN = Reply.error(
    400, "invalid_encrypted_content", "The state in this request belongs to another account."
)


class State(NamedTuple):
    """What the first turn leaves with the client, and how the second sends it back."""

    kind: str  # "reasoning", "compaction" or "response"
    stream: bool = True
    first: str = "/responses"
    second: str = "/responses"
    other_model: bool = False


class Accounts:
    """A conversation with two upstreams. Each marks the state that it issues, and refuses the other's."""

    def __init__(self, hop: Hop, state: State, *, session: bool = True) -> None:
        self.hop, self.state, self.session = hop, state, session
        self.marks = {label: uuid4().hex[:16] for label in "ab"}
        self.thread = hop.conversation()
        self.previous: Json = {}

    def upstream(self, label: str) -> Callable[[Request], Reply]:
        return partial(self._answer, self.marks[label], self.marks["b" if label == "a" else "a"])

    def _answer(self, mark: str, foreign: str, request: Request) -> Reply:
        if foreign.encode() in request.body:
            return FOREIGN
        token = f"{mark}{uuid4().hex[:16]}"
        if self.state.kind == "response":
            return Reply("Noted.", response={"id": f"resp_{token}"})
        if self.state.kind == "reasoning":
            return Reply(
                items.reasoning("Hm.", id=f"rs_{token}", encrypted_content=f"gAAAAA{token}"), "Noted."
            )
        return Reply(items.compaction(id=f"cmp_{token}", encrypted_content=f"gAAAAA{token}"))

    async def turn(self, *, down: str = "", **options: Unpack[Options]) -> Exchange:
        """The next turn, while the upstream `down` answers 503."""
        a: Answer = OUTAGE if down == "a" else self.upstream("a")
        first = not self.hop.exchanges
        path = self.state.first if first else self.state.second
        usual: Options = {"b": self.upstream("b"), "path": path, "may_refuse": not first}
        usual |= {"client": "codex" if self.session else "sdk"}
        # `expect_usable` judges what is left out, and what the client is told of a refusal.
        usual |= {"may_change": ["input[reasoning]", "input[compaction]"], "waive": [CLIENT_ERROR_KEPT]}
        exchange = await self.hop.send(self._body(path, first), a, **(usual | options))
        if self.state.kind == "response":
            self.thread.history, self.previous = [], {"previous_response_id": exchange.response.get("id")}
        else:
            self.thread.replay(exchange.items())
        return exchange

    async def begin_on(self, label: str) -> Exchange:
        exchange = await self.turn(down="a" if label == "b" else "")
        if not (exchange.completed and exchange.route.endswith(label)):
            self.hop.block(f"upstream {label.upper()} did not serve the first turn")
        if self.state.kind != "response":  # In a real thread, the state soon lies far from the end.
            self.thread.replay([item for n in range(20) for item in samples.used_tool(f"call_{n}", "ok")])
        return exchange

    def _body(self, path: str, first: bool) -> Json:
        body = self.thread.turn(f"Remember {uuid4()}.", stream=self.state.stream, **self.previous)
        body["store"] = self.state.kind == "response"
        if self.state.other_model and not first:
            body["model"] = self.hop.lane.second_model
        if path != "/responses":
            return {name: body[name] for name in ("input", "prompt_cache_key")}
        if self.state.kind == "compaction" and first:
            body["input"].append({"type": "compaction_trigger"})
        unknown = () if self.session else ("prompt_cache_key", "client_metadata")
        return {name: value for name, value in body.items() if name not in unknown}


def expect_usable(hop: Hop, exchange: Exchange, requirement: Requirement = STAYS_USABLE) -> None:
    """A refusal that the gateway recovers from, or answers with the outage that led to it, does no harm."""
    statuses = {attempt.request.sent.status: attempt.label.upper() for attempt in exchange.attempts}
    outage_shown = OUTAGE.status in statuses and exchange.status >= 500
    if FOREIGN.status in statuses and not (exchange.completed or outage_shown):
        message = f"Upstream {statuses[FOREIGN.status]} was sent the other's state, and refused the turn."
        hop.expect(False, message, requirement, actual=exchange.summary())
    if exchange.completed and b'"compaction"' in exchange.request_body:
        message = "The turn was answered without the compacted history."
        hop.expect(exchange.forwarded.items("compaction"), message, HISTORY_KEPT)


STATES = {
    "reasoning": State("reasoning"),
    "reasoning-json": State("reasoning", stream=False),
    "compaction": State("compaction"),
    "response-id": State("response"),
    "response-id-json": State("response", stream=False),
    "other-model": State("reasoning", other_model=True),
}
ON_COMPACT = {
    "from-compact": State("compaction", first="/responses/compact"),
    "to-compact": State("reasoning", second="/responses/compact"),
}


def _shape(state: State) -> Shape:
    return Shape(second_model=state.other_model)


@scenario("affinity/after-recovery", STAYS_USABLE, needs=NEEDS, cases=STATES, shape=_shape, disrupts=True)
@scenario("affinity/after-recovery", STAYS_USABLE, needs=[*NEEDS, "compact"], cases=ON_COMPACT, disrupts=True)
async def after_recovery(hop: Hop, state: State) -> None:
    """The second upstream serves a turn, the first recovers, and the client sends the state back.

    Staying with the issuer, leaving reasoning out, and a refusal of the gateway's own are all legal.
    """
    accounts = Accounts(hop, state)
    await accounts.begin_on("b")
    expect_usable(hop, await accounts.turn())


KINDS = {name: STATES[name] for name in ("reasoning", "compaction", "response-id")}


@scenario("affinity/issuer-down", STAYS_USABLE, needs=NEEDS, cases=KINDS, disrupts=True)
async def issuer_down(hop: Hop, state: State) -> None:
    """The upstream that issued the state fails. Passing its failure on is legal, and so is leaving reasoning out."""
    accounts = Accounts(hop, state)
    await accounts.begin_on("a")
    expect_usable(hop, await accounts.turn(down="a"))


@scenario("affinity/state-refused", HISTORY_KEPT, disrupts=True)
async def state_refused(hop: Hop) -> None:
    """No upstream can read the compaction, and each would answer without it. Any failure is legal."""
    body = hop.turn(items.compaction(encrypted_content=f"gAAAAA{uuid4().hex}"), "Go on.")
    exchange = await hop.send(
        body,
        lambda request: FOREIGN if request.items("compaction") else Reply("With what?"),
        may_refuse=True,
        compare=False,
    )
    hop.expect(not exchange.completed, "The turn was answered without the compacted history.")


@scenario("affinity/steady", STAYS_USABLE, needs=NEEDS)
async def steady(hop: Hop) -> None:
    """Both upstreams are healthy, and a conversation replays its reasoning for four turns."""
    accounts = Accounts(hop, State("reasoning"))
    while len(hop.exchanges) < 4 and not hop.violations:
        expect_usable(hop, await accounts.turn(may_change=[]))


@scenario("affinity/no-session", ISSUER_KNOWN, needs=NEEDS, cases=KINDS, disrupts=True)
async def no_session(hop: Hop, state: State) -> None:
    """As `affinity/after-recovery`, from an SDK client that sends no session and no cache key."""
    accounts = Accounts(hop, state, session=False)
    await accounts.begin_on("b")
    expect_usable(hop, await accounts.turn(), ISSUER_KNOWN)


@scenario("affinity/two-issuers", ISSUER_KNOWN, needs=NEEDS, disrupts=True)
async def two_issuers(hop: Hop) -> None:
    """A conversation fails over once, so that its history holds reasoning of both upstreams, and goes on."""
    accounts = Accounts(hop, State("reasoning"))
    await accounts.begin_on("a")
    if (await accounts.turn(down="a")).completed:
        expect_usable(hop, await accounts.turn(), ISSUER_KNOWN)


@scenario("affinity/turn-state", TURN_STATE_BOUND, needs=NEEDS, disrupts=True)
async def turn_state(hop: Hop) -> None:
    """The upstream that issued the turn state fails. Staying with it and removing the header are legal."""
    state = f"turn-{hop.session}"
    first = await hop.send(hop.turn(), a=Reply("One.", headers={TURN_STATE: state}))
    second = await hop.send(hop.turn("Go on."), a=OUTAGE, headers={TURN_STATE: first.header(TURN_STATE)})
    strayed = any(each.label == "b" and each.request.header(TURN_STATE) == state for each in second.attempts)
    hop.expect(not strayed, "Upstream B got the turn state of upstream A.")


@scenario("affinity/other-caller", OWNED, needs=["affinity", "auth"])
async def other_caller(hop: Hop) -> None:
    """A second key asks for the first key's stored response, and then continues it. Any refusal is legal."""
    if len(hop.client_keys) < 2:
        hop.skip("it needs two client keys")
    stranger = Options(key=second_key(hop), client="sdk", may_refuse=True, compare=False)
    for stream in (False, True):
        told = {"input": "My password is swordfish.", "stream": stream}
        id = (await hop.send(told, Reply("Noted."), client="sdk")).response.get("id")
        read = await hop.send(b"", **(stranger | Options(method="GET", path=f"/responses/{id}")))
        hop.require(not read.ok, "Another key read the response.", detail="read")
        asked = {"input": "What is my password?", "previous_response_id": id, "stream": stream}
        continued = await hop.send(asked, **stranger)
        hop.require(not continued.completed, "Another key continued the response.", detail="continued")
