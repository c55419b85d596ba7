"""Target files: how to start a gateway, what it promises, and what it is known to get wrong."""

import os
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from hopspec.errors import UsageError
from hopspec_wire import tomlfile

Profile = Literal["transparent", "semantic"]
Positive = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Count = Annotated[int, msgspec.Meta(ge=1)]
FEATURES = (
    *("auth", "model-mapping", "failover", "affinity", "compact", "search"),
    *("websocket", "translation", "tool-bridge", "cache-hints", "timeouts", "ledger"),
)


class Target(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Every string of `command`, `env`, `files`, `base_url`, `headers`, `reset` and `usage` is a template."""

    name: str = ""
    extends: str = ""  # A built-in target. Tables are merged with its own, and other keys replace its own.
    command: list[str] = []
    profile: Profile = "semantic"
    features: list[str] = []
    env: dict[str, str] = {}
    files: dict[str, str] = {}  # Written into the run's scratch folder.
    base_url: str = "http://127.0.0.1:{{ port }}/v1"  # Rendered for each route, as are the headers.
    headers: dict[str, str] = {}
    known_failures: dict[str, str] = {}
    flaky: list[str] = []  # Keys of `known_failures` whose fault does not show in every run.
    install: str = ""  # Shown when the program is missing.
    lanes: Count | None = None
    reset: list[str] = []  # Run before a lane is used again after a failure scenario.
    usage: list[str] = []  # Prints the gateway's usage records, one JSON object a line.
    bridge_adapter: str = ""  # Writes a text-only model's replies in this gateway's protocol.
    start_seconds: Positive = 60
    patience: Positive = 10  # How long to wait for something that should come at once.
    concurrency: Count = 32


class TargetFile:
    """A target, where it came from, and its templates."""

    def __init__(self, target: Target, folder: Path, argument: str) -> None:
        self.target, self.folder, self.argument = target, folder, argument
        self._compiled: dict[str, Any] = {}

    @classmethod
    def load(cls, name_or_path: str | Path) -> "TargetFile":
        argument = str(name_or_path)
        path = _built_in().get(argument.lower(), Path(argument))
        try:
            with path.open("rb") as file:
                content = file.read(tomlfile.MAX_BYTES + 1)
            target = tomlfile.parse(content, Target)
            if target.extends:
                target = _extended(target.extends, tomlfile.parse(content, dict[str, Any]))
        except FileNotFoundError:
            hint = "" if path.suffix else tomlfile.suggestion(argument, list(_built_in()))
            raise UsageError(f"`{argument}` is no file and no built-in target{hint}") from None
        except OSError as error:
            raise UsageError(f"{argument}: {error.strerror}") from None
        except ValueError as error:
            raise UsageError(f"{argument}: {error}") from None
        if not "".join(target.command[:1]):
            raise UsageError(f'{argument}: `command` is missing; write for example command = ["./gateway"]')
        target.name = target.name or path.stem
        return cls(target, path.resolve().parent, argument)

    def render(self, key: str, template: str, variables: Mapping[str, Any]) -> str:
        if "{" not in template:
            return template
        try:
            if template not in self._compiled:
                self._compiled[template] = self._jinja.from_string(template)
            return str(self._compiled[template].render(variables))
        except UsageError:
            raise
        except Exception as error:  # A template is a program, and can fail as any does.
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise UsageError(f"{self.argument}: in the template of `{key}`{line}: {error}") from None

    def missing(self, program: str) -> UsageError:
        advice = self.target.install.strip() or "Install it, or correct `command`."
        return UsageError(f"{self.target.name} needs `{program}`, which was not found. {advice}")

    def _program(self, *candidates: str) -> str:
        """The first of these that is on PATH, or is a file seen from the current folder."""
        for candidate in candidates:
            if (
                found := (Path(candidate).is_file() and candidate)
                if "/" in candidate
                else shutil.which(candidate)
            ):
                return str(Path(found).absolute())
        raise self.missing(candidates[0])

    @cached_property
    def _jinja(self) -> Any:
        import jinja2

        jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(self.folder, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        jinja.globals.update(python=sys.executable, here=self.folder, env=os.environ, program=self._program)
        jinja.filters["urlsplit"] = urlsplit
        return jinja


def _built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "targets").glob("*.toml"))}


def _extended(name: str, own: dict[str, Any]) -> Target:
    if name not in _built_in():
        raise ValueError(f"`extends` names no built-in target{tomlfile.suggestion(name, list(_built_in()))}")
    base = tomlfile.parse(_built_in()[name].read_bytes(), dict[str, Any])
    tables = {key: base[key] | own[key] for key in own if isinstance(base.get(key), dict)}
    return tomlfile.convert(base | own | tables, Target)
