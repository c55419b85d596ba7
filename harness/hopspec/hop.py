"""What a gateway scenario holds: a client on one side of the gateway, and its upstreams on the other."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from aiohttp import ClientSession

from hopspec import traffic
from hopspec.checks.exchange import Setting, check_exchange
from hopspec.client import Headers
from hopspec.exchange import Answer, Attempt, Exchange, Terms
from hopspec.patience import patiently
from hopspec.plan import Lane
from hopspec.requirements import Requirement
from hopspec.results import Transcript, Violation
from hopspec.scenarios import Scenario
from hopspec.trial import Blocked, Stopped, Trial
from hopspec_mock import Gate, Reply, Request, Upstream
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec.gateway import Gateway

Check = Callable[[Exchange, Setting], Iterable[Violation]]
_GRACE = 1.5


class Options(TypedDict, total=False):
    a: Answer  # The first upstream's answer alone. If it is never asked, the scenario is blocked.
    b: Answer
    path: str  # After the base URL; "/responses" by default.
    method: str
    client: Literal["codex", "sdk"]  # Whose headers to send.
    headers: Mapping[str, str | None] | Headers  # Replace those of the same name; None removes one.
    key: str | None
    coding: str  # Compress the request body.
    chunked: bool
    session: ClientSession  # To send several requests on one connection.
    seconds: float  # How long the reply may take, on top of the target's patience.
    marker: str  # Text in the body. Needed where requests are in flight together.
    may_refuse: bool  # The gateway may answer without asking an upstream.
    may_change: Sequence[str]  # Request paths, such as "prompt_cache_key" or "input[reasoning]".
    waive: Sequence[Requirement]  # General requirements that do not apply to this exchange.
    compare: bool  # False turns off the two-sided diffs.


class Hop(Trial):
    def __init__(
        self, scenario: Scenario, gateway: "Gateway", lane: Lane, upstreams: dict[str, Upstream]
    ) -> None:
        super().__init__(scenario)
        self.gateway, self.lane, self.upstreams = gateway, lane, upstreams
        self.model = lane.model
        self.session = str(uuid.uuid4())
        self.features = gateway.features
        self.transparent = gateway.target.profile == "transparent"
        self.patience = gateway.target.patience
        self.client_keys = gateway.client_keys
        self.exchanges: list[Exchange] = []
        self.cleanup = AsyncExitStack()  # Closed with the exchanges.
        self.checks: dict[Exchange, Check] = {}  # In place of `check_exchange`, as a WebSocket needs.
        self._watchers: list[asyncio.Task[None]] = []
        for label, upstream in upstreams.items():
            upstream.script(partial(self._answer, label))

    @property
    def a(self) -> Upstream:
        return self.upstreams["a"]

    @property
    def b(self) -> Upstream:
        return self.upstreams["b"]

    def conversation(self, *, lite: bool = False, tools: list[Json] | None = None) -> traffic.Conversation:
        return traffic.Conversation(lite=lite, tools=tools)

    def turn(self, *new: str | Json, lite: bool = False, **fields: Any) -> Json:
        """The first request of a Codex thread, holding these messages or items."""
        return traffic.Conversation(lite=lite, session=self.session).turn(*new or ["Say hello."], **fields)

    async def send(
        self, body: Json | bytes, reply: Answer | None = None, **options: Unpack[Options]
    ) -> Exchange:
        """Make a whole exchange. A request that no upstream saw ends the scenario, unless `may_refuse`."""
        exchange = self.open(body, reply, **options)
        await self.finish(exchange)
        return exchange

    async def finish(self, exchange: Exchange) -> None:
        """Wait for the end of an exchange that `open` began."""
        if not await exchange.until(lambda: exchange.end != "open"):
            with suppress(Blocked):  # A gateway that is merely busy catches up while it answers this.
                await self.gateway.ping(self.lane)
        await exchange.finish(self.patience / 4)
        if exchange.end == "timeout" and (reason := self.gateway.gone()):
            self.block(reason)
        if not exchange.attempts and not exchange.terms.may_refuse:
            raise Stopped
        for label in exchange.terms.must_call:
            if label not in exchange.route:
                self.block(f"upstream {label.upper()} was never called")

    def terms(self, reply: Answer | None = None, **options: Unpack[Options]) -> Terms:
        given = {"a": options.get("a", reply), "b": options.get("b", reply)}
        return Terms(
            {label: answer for label, answer in given.items() if answer is not None},
            "a" if "a" in options and not self.lane.shape.refused else "",
            options.get("marker", "").encode(),
            options.get("may_refuse", False),
            options.get("may_change", ()),
            options.get("waive", ()),
            options.get("compare", True),
        )

    def open(self, body: Json | bytes, reply: Answer | None = None, **options: Unpack[Options]) -> Exchange:
        """Begin an exchange. Every upstream answers each attempt with `reply`, or as a vendor would."""
        exchange = Exchange(
            options.get("method", "POST"),
            self.lane.base_url,
            options.get("path", "/responses"),
            self.headers(body if isinstance(body, dict) else {}, **options),
            body if isinstance(body, bytes) else dumps({"model": self.model} | body),
            self.terms(reply, **options),
            self.attempts_of,
            patience=self.patience + options.get("seconds", 0),
            coding=options.get("coding"),
            chunked=options.get("chunked", False),
            session=options.get("session"),
        )
        self.exchanges.append(exchange)
        return exchange

    def headers(self, body: Json, **options: Unpack[Options]) -> Headers:
        """The headers that a client would send with this body."""
        session = str(body.get("prompt_cache_key", ""))
        session = session if session.isascii() and session.replace("-", "").isalnum() else self.session
        usual = traffic.codex_headers(session, lite=traffic.is_lite(body))
        if options.get("client") == "sdk":
            usual = dict(traffic.SDK_HEADERS)
        if key := options.get("key", self.client_keys[0] if self.client_keys else None):
            usual["authorization"] = f"Bearer {key}"
        given = options.get("headers", ())
        pairs = list(given.items() if isinstance(given, Mapping) else given)
        replaced = {name.lower() for name, _ in pairs}
        kept = [pair for pair in (usual | self.lane.headers).items() if pair[0].lower() not in replaced]
        return kept + [(name, value) for name, value in pairs if value is not None]

    def seen(self, wanted: str | int | Callable[[Exchange], object], grace: float = _GRACE) -> Gate:
        """A gate that opens once the client of the latest exchange has this event, or this many.

        A gateway may hold events back, so it also opens `grace` seconds after the upstream reached it.
        """
        gate = Gate()

        async def watch() -> None:
            await gate.reached()
            exchange = self.exchanges[-1]
            await exchange.until(partial(wanted, exchange) if callable(wanted) else wanted, grace)
            gate.open()

        self._watchers.append(asyncio.create_task(watch()))
        return gate

    async def within(self, awaitable: Awaitable[object], seconds: float | None = None) -> bool:
        """Whether this happened in time. A gateway that is merely busy gets a second chance."""
        task = asyncio.ensure_future(awaitable)
        try:
            await _wait(task, seconds or self.patience)
            if not task.done():
                await self.gateway.ping(self.lane)
                await _wait(task, (seconds or self.patience) / 4)
            if task.done():
                task.result()
            return task.done()
        finally:
            task.cancel()

    async def usage_records(self) -> list[Json]:
        """The gateway's usage records of this scenario's requests, through the target's `usage` command."""
        return [record for record in await self.gateway.usage_records() if record.get("model") == self.model]

    async def conclude(self) -> None:
        await self.close()
        for upstream in self.upstreams.values():
            if upstream.errors:
                raise RuntimeError(f"the upstream's script failed: {upstream.errors[0]}")
        own = list(self.violations)
        for violation in self.general_violations():
            _merge(violation, own, self.violations)
        for exchange in self.exchanges:
            if exchange.end == "unreachable":
                self.gateway.note_answer(exchange)
                raise Blocked(self.gateway.gone() or "the gateway refused a connection")
        # Silence can look like the refusal or the cut that a scenario hoped for.
        if self.violations or any(x.end in ("cut", "timeout") for x in self.exchanges):
            await self._rule_out_a_broken_gateway()

    def general_violations(self) -> list[Violation]:
        setting = Setting(self.lane, self.transparent, self.features, self.client_keys)
        found = []
        for index, exchange in enumerate(self.exchanges):
            for violation in self.checks.get(exchange, check_exchange)(exchange, setting):
                violation.general, violation.exchange = True, index
                found.append(violation)
        return found

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        for exchange in self.exchanges:
            await exchange.hang_up()
        await self.cleanup.aclose()

    async def _rule_out_a_broken_gateway(self) -> None:
        """Accuse nobody of what a dead gateway, a wrong route or an open breaker explains."""
        unserved = any(
            not x.attempts and not x.terms.may_refuse for x in self.exchanges if x.end != "hung-up"
        )
        if not unserved and all(exchange.end != "timeout" for exchange in self.exchanges):
            await self.gateway.ping(self.lane)
            return
        probe = await self.probe()
        # An attempt alone proves nothing: it may be the last thing that a dying gateway sent.
        if probe.end == "timeout" or not probe.status or (unserved and not probe.attempts):
            raise Blocked(
                self.gateway.gone() or f"even a plain request fails: the client got {probe.summary()}"
            )

    async def probe(self) -> Exchange:
        """The simplest request there is."""
        probe = self.open({"input": f"Are you there? {uuid.uuid4()}"}, Reply("Yes."), client="sdk")
        await probe.finish()
        self.gateway.note_answer(probe)
        return probe

    def transcripts(self) -> list[Transcript]:
        cited = {violation.exchange for violation in self.violations}
        shown = max([7, *(index for index in cited if index is not None)]) + 1
        return [exchange.transcript() for exchange in self.exchanges[:shown]]

    def secrets(self) -> list[str]:
        keys = [endpoint.key for endpoint in self.lane.endpoints if endpoint.key]
        return [*self.client_keys, *keys, *self.gateway.secrets]

    def _owner(self, request: Request) -> Exchange | None:
        begun = [x for x in reversed(self.exchanges) if x.started_at <= request.received_at]
        marked = (x for x in begun if x.terms.marker and x.terms.marker in request.body)
        owner = next(marked, begun[0] if begun else None)
        # A health check or a model list that the gateway asks for by itself belongs to no exchange.
        return owner if owner and (request.method != "GET" or owner.method == "GET") else None

    def attempts_of(self, exchange: Exchange) -> list[Attempt]:
        found = [
            Attempt(endpoint, request)
            for endpoint in self.lane.endpoints
            for request in self.upstreams[endpoint.label].requests
            if self._owner(request) is exchange
        ]
        return sorted(found, key=lambda attempt: attempt.request.received_at)

    def _answer(self, label: str, request: Request) -> Reply | None:
        owner = self._owner(request)
        if owner is None or (answer := owner.terms.answers.get(label)) is None:
            return None
        if isinstance(answer, Sequence):
            earlier = sum(a.label == label and a.request is not request for a in owner.attempts)
            answer = answer[min(earlier, len(answer) - 1)]
        return (answer if isinstance(answer, Reply) else answer(request)).always()


async def _wait(task: asyncio.Future[Any], seconds: float) -> None:
    with suppress(TimeoutError):
        async with patiently(seconds):
            await asyncio.wait([task])


def _merge(found: Violation, own: list[Violation], violations: list[Violation]) -> None:
    """Where the scenario saw the same fault, keep its words and add the general check's evidence."""
    twin = next((v for v in own if v.requirement == found.requirement and not (v.where or v.actual)), None)
    if twin:
        own.remove(twin)  # A second cause must not overwrite the first.
        for name in ("detail", "where", "line", "expected", "actual", "exchange", "general"):
            setattr(twin, name, getattr(found, name))
    elif all(violation.cause != found.cause for violation in violations):
        violations.append(found)
