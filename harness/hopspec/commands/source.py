"""The options by which `check` and `fuzz` are told which gateway to judge."""

import os
import signal
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from hopspec.commands.options import protect
from hopspec.errors import UsageError
from hopspec.reports.files import check_writable
from hopspec.target import FEATURES, Profile, Target, TargetFile

if TYPE_CHECKING:
    from hopspec.running import Running

_URL_OPTIONS: dict[str, dict[str, Any]] = {
    "url": {"help": "The base URL of a gateway that is already running."},
    "model": {"metavar": "NAME", "help": "the model name that the gateway routes to the mock."},
    "api_key_env": {"metavar": "VAR", "help": "the variable that holds the client key."},
    "upstream_model": {"metavar": "NAME", "help": "the model name that the upstream should get [any]."},
    "profile": {"type": click.Choice(get_args(Profile)), "help": "what it promises [semantic]."},
    "feature": {"multiple": True, "metavar": "NAME", "help": f"one of {', '.join(FEATURES[:6])}, websocket."},
    "header": {"multiple": True, "metavar": "'NAME: VALUE'", "help": "a header that its clients must send."},
    "mock_port": {"type": click.IntRange(1, 65535), "metavar": "N", "help": "the mock's port [8399]."},
    "mock_host": {"metavar": "HOST", "help": "the host by which the gateway reaches the mock [127.0.0.1]."},
    "mock_bind": {
        "metavar": "ADDRESS",
        "help": "where the mock listens [loopback; all for another --mock-host].",
    },
    "wait": {"type": click.FloatRange(0), "metavar": "SECONDS", "help": "time to point it at the mock [30]."},
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def gateway_source(command: Callable[..., None]) -> Callable[..., None]:
    """Adds TARGET, `--log` and the `--url` options, and passes `source` and `log`. It goes below `judging`."""

    @wraps(command)
    def with_source(target: str | None, log: Path | None, **options: Any) -> None:
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        given = {name: value for name in _URL_OPTIONS if (value := options.pop(name)) not in (None, ())}
        if "url" in given and target:
            raise UsageError("give a TARGET or --url, not both")
        if given and "url" not in given:
            raise UsageError(f"{_flag(next(iter(given)))} goes with --url; a target file has its own setting")
        source = _running(given) if given else TargetFile.load(target or "reference")
        if isinstance(source, TargetFile):
            protect([source.argument], [*options["output"].files.values(), *filter(None, [log])])
        if log:
            check_writable(log)
        command(source=source, log=log, **options)

    for name, settings in reversed(_URL_OPTIONS.items()):
        text: Any = settings["help"] if name == "url" else f"With --url: {settings['help']}"
        click.option(_flag(name), **{**settings, "help": text})(with_source)
    log_file = click.Path(path_type=Path)
    click.option("--log", type=log_file, metavar="FILE", help="Keep the target's output here.")(with_source)
    return click.argument("target", required=False)(with_source)


def _running(given: dict[str, Any]) -> "Running":
    from hopspec.running import Running

    if "model" not in given:
        raise UsageError("--url needs --model, the name that the gateway routes to the mock")
    key = os.environ.get(given.get("api_key_env", ""), "").strip()
    if "api_key_env" in given and not (key and key.isprintable()):
        raise UsageError("the variable that --api-key-env names does not hold a key")
    if "auth" in given.get("feature", ()) and not key:
        raise UsageError("--feature auth needs --api-key-env")
    lines = [line.partition(":") for line in given.get("header", ())]
    if not all(colon for _, colon, _ in lines):
        raise UsageError("--header takes 'NAME: VALUE'")
    headers = {name.strip(): value for name, _, value in lines}
    target = Target(
        name=given["url"],
        base_url=given["url"],
        headers=headers,
        profile=given.get("profile", "semantic"),
        features=list(given.get("feature", ())),
        lanes=1,
    )
    shown = given | {"header": tuple(f"{name}: ..." for name in headers)}  # A value may be a key.
    arguments = [
        word
        for name, value in shown.items()
        for one in (value if isinstance(value, tuple) else [value])
        for word in (_flag(name), str(one))
    ]
    settings = {name: given[name] for name in given if name.startswith(("mock_", "upstream_", "wait"))}
    return Running(target, given["model"], key, arguments=arguments, **settings)
