"""One vendor: its script, its journal, and the simulator that answers what the script does not."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from hopspec_mock import delivery
from hopspec_mock.answer import Answer, render
from hopspec_mock.journal import Journal, Request
from hopspec_mock.reply import Reply, ScriptError, require
from hopspec_mock.simulator.refusal import Refusal
from hopspec_mock.simulator.search import Page
from hopspec_mock.simulator.vendor import SCRIPTED_BY_DEFAULT, Vendor
from hopspec_mock.steps import Responder, Step
from hopspec_mock.waiting import Gate
from hopspec_wire.jsontext import Json

if TYPE_CHECKING:
    from os import PathLike

    from hopspec_mock.websocket import Session

CONTROL = "_mock"
MAX_ERRORS = 100
_UNCHECKED, _CHECKED = Reply(), Reply(validate=True)


class Settings(TypedDict, total=False):
    key: str | None
    strict: bool
    validate: bool
    refuse_unknown: bool
    compress: bool
    websocket: bool
    pongs: bool
    models: list[str] | None
    pages: list[Page] | None
    seed: str


class Upstream:
    """Made by `MockServer.upstream`. Each setting is an attribute, which may be changed at any time."""

    def __init__(self, name: str = "", origin: str = "", **settings: Unpack[Settings]) -> None:
        self.key: str | None = None  # The API key that requests must carry.
        self.strict = False  # Refuse a request that no step matches, and count unused steps as errors.
        self.validate = True  # Refuse what a strict vendor refuses.
        self.refuse_unknown = False  # Refuse parameters that the public API does not have.
        self.compress = False  # Honour Accept-Encoding.
        self.websocket = True  # Accept the upgrade. Otherwise it gets 426.
        self.pongs = True  # Answer a WebSocket's pings.
        self.models: list[str] | None = None  # The only models that exist. By default any name does.
        self.pages: list[Page] | None = None  # What search finds.
        self.name = self.seed = name
        self.origin = origin
        self.gates: dict[str, Gate] = {}
        self.sockets: list[Session] = []  # The open WebSockets, oldest first.
        self.is_gone = False
        self._journal = Journal()
        self._steps: deque[Step] = deque()
        self._errors: list[BaseException] = []
        self._overridden: dict[str, object] = {}  # What the settings were before a script set them.
        self._count = 0
        self.vendor = Vendor(self)
        self.configure(**settings)

    def configure(self, **settings: Unpack[Settings]) -> None:
        for name in settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"unknown setting `{name}`; there are {', '.join(Settings.__annotations__)}")
        for name, value in settings.items():
            setattr(self, name, value)
        self._overridden = {name: old for name, old in self._overridden.items() if name not in settings}
        digest = hashlib.sha256(self.seed.encode(errors="replace"))
        self.secret, self._tag = digest.digest()[16:], digest.hexdigest()[:16]

    def override(self, **settings: Unpack[Settings]) -> None:
        """Take a script's settings, which last until `reset`."""
        before = {name: getattr(self, name) for name in settings} | self._overridden
        self.configure(**settings)
        self._overridden = before

    @property
    def root_url(self) -> str:
        """The base URL without `/v1`, as the Anthropic SDK wants it."""
        return f"{self.origin}/{self.name}" if self.name else self.origin

    @property
    def base_url(self) -> str:
        return f"{self.root_url}/v1"

    @property
    def requests(self) -> list[Request]:
        return self._journal.requests

    @property
    def unused(self) -> list[Reply | Responder]:
        """The steps that still expect a request."""
        return [step.source for step in self._steps.copy() if step.is_owed]

    @property
    def errors(self) -> list[BaseException]:
        """What went wrong in the script. In strict use, that includes the steps still unused."""
        unused = self.unused if self.strict else []
        return [*self._errors, *(ScriptError(f"no request used the step {step!r}") for step in unused)]

    def script(self, *steps: Reply | Json | Responder) -> None:
        """Add steps. A request takes the first that matches it."""
        self._steps.extend([Step(self._as_source(step)) for step in steps])

    def _as_source(self, step: Reply | Json | Responder) -> Reply | Responder:
        if isinstance(step, dict):
            from hopspec_mock.scriptdata import reply_from

            return reply_from(step, self.gate)
        require(
            isinstance(step, Reply) or callable(step), f"a step is a Reply, a dict or a function: {step!r}"
        )
        return step

    def load(self, path: "str | PathLike[str]", *, timing: bool = True) -> None:
        """Add the settings and steps of a YAML or JSON file. `timing`: keep a recording's delays."""
        from hopspec_mock.scriptfile import read

        read(path).apply_to(self, timing)

    def gate(self, name: str) -> Gate:
        """The gate that scripts know by this name."""
        return self.gates.setdefault(name, Gate())

    def reset(self) -> None:
        """Forget the script and its settings, the journal, errors, gates and the simulator's state."""
        self.configure(**cast(Settings, self._overridden))
        self._steps.clear()
        self._errors.clear()
        self._journal.clear()
        self.gates.clear()
        self.vendor = Vendor(self)

    async def received(self, n: int = 1) -> Request:
        """Wait for the nth request."""
        return await self._journal.received(n)

    def answer(self, request: Request) -> Answer:
        """Journal a request and decide its answer. This never raises."""
        self._journal.add(request)
        self._count += 1
        token = f"{self._tag}{self._count:08x}"
        try:
            answer = render(request, self._choose(request), self.vendor, token)
        except Refusal as refusal:
            answer = render(request, refusal.reply, self.vendor, token)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # `pytest.fail` in a script function raises no Exception.
            answer = self.blame_script(request, error)
        answer.encoding = answer.reply.encoding or (_negotiate(request) if self.compress else None)
        self._journal.charge(request, len(answer.body))
        return answer

    def lay_out(self, answer: Answer, request: Request, *, on_socket: bool = True) -> delivery.Layout:
        try:
            return delivery.lay_out(answer, request, on_socket=on_socket)
        except Exception as error:
            return delivery.lay_out(self.blame_script(request, error), request, on_socket=on_socket)

    def blame_script(self, request: Request, error: BaseException) -> Answer:
        self.note(error)
        reply = Reply.error(500, "mock_script_error", f"The mock's script failed: {error!r}")
        return render(request, reply, self.vendor, self._tag)

    def note(self, error: BaseException) -> None:
        if len(self._errors) < MAX_ERRORS:
            self._errors.append(error)

    def _choose(self, request: Request) -> Reply:
        if self.is_gone:
            raise Refusal(f"No upstream is served at {request.path}.", "unknown_url", status=404)
        if self.key is not None and self.key not in _keys(request):
            raise Refusal("Incorrect API key provided.", "invalid_api_key", status=401)
        is_turn = request.method == "POST" or (
            request.method == "WS" and request.json.get("generate") is not False
        )
        by_default = is_turn and request.path in SCRIPTED_BY_DEFAULT
        if self._steps and (reply := self._take(request, by_default)):
            return reply if request.method != "GET" else self.vendor.upgraded(request, reply)
        if self.strict and (by_default or not self.vendor.knows(request)):
            message = f"no step of the script matches {request.method} {request.path}"
            self.note(ScriptError(message))
            raise Refusal(f"The mock is strict, and {message}.", "unscripted_request")
        return self.vendor.upgraded(request, _CHECKED if self.validate else _UNCHECKED)

    def _take(self, request: Request, by_default: bool) -> Reply | None:
        steps, position = self._steps, 0
        while position < len(steps):  # By index, since another thread may be adding steps.
            step = steps[position]
            try:
                reply = step.offer(request, by_default)
            except BaseException:
                del steps[position]
                raise
            if reply:
                if step.limit is not None and step.used >= step.limit:
                    del steps[position]
                return reply
            position += 1
        return None

    def __repr__(self) -> str:
        return f"<Upstream {self.base_url}>"


class Host(ABC):
    """Serves upstreams, and stands in for its default one."""

    @abstractmethod
    def upstream(self) -> Upstream: ...

    @property
    def base_url(self) -> str:
        return self.upstream().base_url

    @property
    def requests(self) -> list[Request]:
        return self.upstream().requests

    def script(self, *steps: Reply | Json | Responder) -> None:
        self.upstream().script(*steps)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._~-]*", name) or name in ("v1", CONTROL):
        raise ValueError(f"{name!r} cannot name an upstream: use letters, digits and . _ ~ -")


def _keys(request: Request) -> list[str | None]:
    scheme, _, token = (request.header("authorization") or "").partition(" ")
    return [token if scheme.lower() == "bearer" else None, *map(request.header, ("x-api-key", "api-key"))]


def _negotiate(request: Request) -> str | None:
    for offer in (request.header("accept-encoding") or "").lower().replace(" ", "").split(","):
        coding, _, weight = offer.partition(";q=")
        if coding in ("gzip", "zstd") and (not weight or weight.strip("0.")):
            return coding
    return None
