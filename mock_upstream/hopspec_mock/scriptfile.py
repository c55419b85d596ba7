"""A whole script in YAML or JSON. One that is wrong is refused with its line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import yaml
from msgspec import UNSET, UnsetType
from yaml.constructor import ConstructorError

from hopspec_mock import yamltext
from hopspec_mock.reply import Reply, ScriptError, require
from hopspec_mock.scriptdata import Shape, reply_from
from hopspec_mock.simulator.search import Page
from hopspec_mock.simulator.vendor import SCRIPTED_BY_DEFAULT
from hopspec_mock.upstream import Settings, Upstream, check_name
from hopspec_mock.waiting import Gate
from hopspec_wire.jsontext import loads
from hopspec_wire.tomlfile import convert

if TYPE_CHECKING:
    from hopspec_mock.server import MockServer

FORMAT = 1
MAX_SCRIPT_BYTES = 256 << 20
_PLACE = re.compile(r"(?: - at| in) `([^`]*)`")
_UNKNOWN_KEY = re.compile(r"unknown key `([^`]*)`")


class PageData(Shape):
    url: str
    title: str = ""
    text: str = ""


class Section(Shape):
    """The settings and steps of one upstream."""

    steps: list[Any] | UnsetType = UNSET
    key: str | UnsetType | None = UNSET
    strict: bool | UnsetType = UNSET
    validate: bool | UnsetType = UNSET
    refuse_unknown: bool | UnsetType = UNSET
    compress: bool | UnsetType = UNSET
    websocket: bool | UnsetType = UNSET
    pongs: bool | UnsetType = UNSET
    models: list[str] | UnsetType | None = UNSET
    pages: list[PageData] | UnsetType = UNSET
    seed: str | UnsetType = UNSET


class Document(Section):
    format: int | UnsetType = UNSET
    upstreams: dict[str, Any] | UnsetType = UNSET
    refuse: float | UnsetType = UNSET  # Seconds for which the server refuses connections.


class Script:
    """A script that has been checked whole, so that applying it cannot stop halfway."""

    def __init__(self, content: bytes, source: str) -> None:
        self._source = source
        self._text = _decoded(content, source)
        data = self._parsed()
        self._steps_path: list[str] = [] if isinstance(data, list) else ["steps"]
        data = {"steps": data} if isinstance(data, list) else data
        with self._at(["format"]):
            require(isinstance(data, dict), "a script is a list of steps, or a mapping with `steps`")
            version = data.get("format", FORMAT)
            require(
                version == FORMAT, f"this is format {version}; this hopspec reads {FORMAT}, so upgrade it"
            )
        with self._at([]):
            self._document = convert(data, Document)
        self._check_steps(self._document, self._steps_path)
        self._named: dict[str, Section] = {}
        for name, section in (self._document.upstreams or {}).items():
            with self._at(["upstreams", name]):
                check_name(name)
                self._named[name] = convert(section, Section)
            self._check_steps(self._named[name], ["upstreams", name, "steps"])

    def apply(self, server: "MockServer", name: str = "", *, timing: bool = True) -> None:
        """The top level is for the upstream `name`."""
        if not self._named or self._document.given().keys() & set(Section.__struct_fields__):
            _apply(self._document, server.upstream(name), timing)
        for other, section in self._named.items():
            _apply(section, server.upstream(other), timing)
        if self._document.refuse:
            server.refuse(self._document.refuse)

    def apply_to(self, upstream: Upstream, timing: bool) -> None:
        with self._at(["upstreams" if self._named else "refuse"]):
            require(
                not self._named and not self._document.refuse, "this is for a server: use `MockServer.load`"
            )
        _apply(self._document, upstream, timing)

    def _parsed(self) -> Any:
        try:
            return loads(self._text)
        except ValueError as error:
            if self._source.lower().endswith(".json"):
                line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
                raise ScriptError(f"{self._source}{line}: not JSON: {error}") from None
        try:
            data = yamltext.load(self._text)
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            kind = "" if isinstance(error, ConstructorError) else "not YAML: "
            raise ScriptError(f"{self._source}{line}: {kind}{error.problem}") from None
        except (yaml.YAMLError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise ScriptError(f"{self._source}: not YAML: {reason}") from None
        return [] if data is None else data

    def _check_steps(self, section: Section, path: list[str]) -> None:
        endless = None
        for number, step in enumerate(section.steps or ()):
            with self._at([*path, str(number)]):
                reply = reply_from(step, lambda name: Gate())
                require(
                    endless is None or _has_own_route(reply), f"step {endless} always answers before this"
                )
            if isinstance(reply, Reply) and reply.count is None and not reply.match:
                endless = number + 1

    @contextmanager
    def _at(self, path: list[str]) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            place, message = _PLACE.findall(str(error))[-1:], str(error)
            inner = [*re.findall(r"\w+", "".join(place)), *_UNKNOWN_KEY.findall(message)]
            raise ScriptError(f"{self._source}:{self._line(path + inner)}: {message}") from None

    def _line(self, path: list[str]) -> int:
        """The line of the deepest value on `path` that exists. JSON is YAML too, but for its tabs."""
        try:
            node = yamltext.compose(self._text.replace("\t", " "))
        except (yaml.YAMLError, RecursionError):
            return 1
        line: int = node.start_mark.line if node else 0
        for name in path:
            children = {}
            if isinstance(node, yaml.MappingNode):
                children = {
                    key.value: (key, value) for key, value in node.value if isinstance(key.value, str)
                }
            elif isinstance(node, yaml.SequenceNode):
                children = {str(n): (value, value) for n, value in enumerate(node.value)}
            if name not in children:
                break
            mark, node = children[name]
            line = mark.start_mark.line
        return line + 1


def _has_own_route(reply: object) -> bool:
    """Whether it may answer something that a step with no conditions leaves alone."""
    match = reply.match if isinstance(reply, Reply) else None
    if not match or not match.path:
        return False
    return match.method is not None or not any(path.endswith(match.path) for path in SCRIPTED_BY_DEFAULT)


def _decoded(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ScriptError(f"{source}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def _apply(section: Section, upstream: Upstream, timing: bool) -> None:
    settings = {name: value for name, value in section.given().items() if name in Settings.__annotations__}
    if "pages" in settings:
        settings["pages"] = [Page(**page.given()) for page in settings["pages"]]
    upstream.override(**cast(Settings, settings))
    upstream.script(*(reply_from(step, upstream.gate, timing) for step in section.steps or ()))


def read(path: str | PathLike[str]) -> Script:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise ScriptError(f"{path}: {error.strerror}") from None
    require(len(content) <= MAX_SCRIPT_BYTES, f"{path}: it is larger than {MAX_SCRIPT_BYTES} bytes")
    return Script(content, str(path))
