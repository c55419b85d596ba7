"""Brings a gateway and the mock together: from a target file, in this process, or at a URL."""

import copy
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hopspec import plan as plans
from hopspec import process
from hopspec.errors import UsageError
from hopspec.gateway import Gateway
from hopspec.reports.files import save
from hopspec.running import Running
from hopspec.scenarios import PLAIN, Scenario
from hopspec.target import Target, TargetFile
from hopspec.text import SECRET_NAME, Redactor
from hopspec_mock import MockServer
from hopspec_wire.jsontext import Json, dumps

_LOG_BYTES = 32 * 2**20  # Of a longer log, the end is kept.
# Serves the plan on its port while the context is open. What it yields, if anything, reads its usage records.
Serve = Callable[[Json], AbstractAsyncContextManager[Callable[[], Sequence[Json]] | None]]


@dataclass(frozen=True)
class InProcess:
    """A gateway that the caller starts from the plan, in place of a target's `command`."""

    target: Target
    serve: Serve


Source = TargetFile | InProcess | Running


@asynccontextmanager
async def launch(
    source: Source, scenarios: Sequence[Scenario], log: Path | None = None
) -> AsyncIterator[Gateway]:
    """The gateway, ready for these scenarios."""
    process.raise_file_limit()
    async with AsyncExitStack() as stack:
        if isinstance(source, Running):
            yield await stack.enter_async_context(source.attach(scenarios[0]))
            return
        file = (
            source
            if isinstance(source, TargetFile)
            else TargetFile(source.target, Path(), source.target.name)
        )
        target, mock = file.target, await stack.enter_async_context(MockServer())
        features = frozenset(target.features)
        runnable = [scenario for scenario in scenarios if scenario.needs <= features]
        shapes = [scenario.shape for scenario in runnable] or [PLAIN]
        lanes = plans.lay_lanes(shapes, features, target.lanes, mock.origin, mock.refused_url)
        keys = [plans.new_key("client"), plans.new_key("client")]
        plan = plans.plan_of(process.free_port(), keys, lanes)
        gateway = Gateway(target, mock, lanes, keys, [file.argument])
        gateway.folder = file.folder
        if any("tool-bridge" in scenario.needs for scenario in runnable):
            gateway.bridge_adapter()
        for lane in lanes:
            _address(lane, file, plan)
            gateway.secrets += [value for value in _secrets_in(lane.headers) if value not in gateway.secrets]
        if isinstance(source, InProcess):
            if records := await stack.enter_async_context(source.serve(plan)):
                gateway.hooks["usage"] = partial(_lines, records)
        else:
            await stack.enter_async_context(_started(file, plan, gateway, log))
        yield gateway


def _address(lane: plans.Lane, file: TargetFile, plan: Json) -> None:
    """Give the lane the URL that its clients call, and the headers that they send."""
    variables, target = plan | {"route": lane.routes()[0]}, file.target
    url = file.render("base_url", target.base_url, variables)
    lane.base_url = plans.checked_url(url, f"{file.argument}: `base_url`")
    headers = {name: file.render(f"headers.{name}", text, variables) for name, text in target.headers.items()}
    lane.headers = plans.checked_headers(headers, f"{file.argument}: `headers`")


async def _lines(records: Callable[[], Sequence[Json]]) -> bytes:
    return b"\n".join(map(dumps, records()))


@asynccontextmanager
async def _started(file: TargetFile, plan: Json, gateway: Gateway, log: Path | None) -> AsyncIterator[None]:
    target = file.target
    with tempfile.TemporaryDirectory(prefix="hopspec-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        variables: dict[str, Any] = _named(plan) | {"plan": scratch / "plan.json", "dir": scratch}
        variables["plan"].write_bytes(dumps(plan))
        _write_files(file, scratch, variables)
        env = {name: file.render(f"env.{name}", value, variables) for name, value in target.env.items()}
        gateway.secrets += _secrets_in(os.environ) + _secrets_in(env)
        env = process.environment(env | {"HOPSPEC_PLAN": str(variables["plan"])})
        commands = {
            name: [file.render(name, word, variables) for word in getattr(target, name)]
            for name in ("command", "reset", "usage")
        }
        for name in (name for name in ("reset", "usage") if commands[name]):
            gateway.hooks[name] = partial(
                process.output_of, commands[name], file.folder, env, target.start_seconds
            )
        output = scratch / "output"
        try:
            child = process.Process(commands["command"], file.folder, env, output)
        except FileNotFoundError:
            raise file.missing(commands["command"][0]) from None
        except (OSError, ValueError) as error:
            raise UsageError(f"{target.name} did not start: {error}") from None
        gateway.exit_status = lambda: child.status
        try:
            try:
                await child.wait_for_port(plan["port"], target.start_seconds)
            except UsageError as error:
                tail = "\n".join(_scrubbed(output, gateway)[-4000:].splitlines()[-20:])
                ending = f"The end of its log:\n{tail}" if tail else "Its log is empty."
                raise UsageError(f"{target.name} did not start: {error}. {ending}") from None
            yield
        finally:
            await child.stop()
            gateway.facts["log"] = str(_keep(_scrubbed(output, gateway), log, target.name))
            if await process.stays_open(plan["port"]):
                gateway.facts["left running"] = f"a daemon on port {plan['port']}; keep it in the foreground"


def _named(plan: Json) -> Json:
    """For templates: each upstream gets a `name`, and `upstreams` lists once those that routes share."""
    named = copy.deepcopy(plan)
    upstreams = [upstream for route in named["routes"] for upstream in route["upstreams"]]
    for upstream in upstreams:
        upstream["name"] = upstream["url"].split("/")[-2]
    return named | {"upstreams": list({upstream["name"]: upstream for upstream in upstreams}.values())}


def _write_files(file: TargetFile, scratch: Path, variables: Json) -> None:
    for name, template in file.target.files.items():
        try:
            path = (scratch / name).resolve()
            if scratch.resolve() not in path.parents:
                raise ValueError("it would lie outside the scratch folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(file.render(f"files.{name}", template, variables), encoding="utf-8")
        except (OSError, ValueError) as error:
            raise UsageError(f"{file.argument}: cannot write the file `{name}`: {error}") from None


def _secrets_in(settings: Mapping[str, str]) -> list[str]:
    """The values of variables or headers whose names suggest a credential."""
    named = [value for name, value in settings.items() if SECRET_NAME.search(name)]
    return [value.removeprefix("Bearer ") for value in named if len(value) >= 8]


def _scrubbed(output: Path, gateway: Gateway) -> str:
    with output.open("rb") as file:
        skipped = file.seek(max(output.stat().st_size - _LOG_BYTES, 0))
        text = f"[{skipped} bytes left out]\n" * bool(skipped) + file.read(_LOG_BYTES).decode(
            errors="replace"
        )
    return Redactor(gateway.secrets).text(plans.KEY.sub("[key]", text))


def _keep(text: str, log: Path | None, name: str) -> Path:
    if log is None:
        handle, path = tempfile.mkstemp(".log", f"hopspec-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}-")
        os.close(handle)
        log = Path(path)
    save(log, text)
    return log
