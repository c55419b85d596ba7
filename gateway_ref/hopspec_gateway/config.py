"""The configuration file: its shape, and the checks that refuse a wrong one at start."""

import os
import re
from collections import Counter
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from hopspec_wire import tomlfile
from hopspec_wire.cache_hints import Host, Mode
from hopspec_wire.pivot.options import Options

Name = Annotated[str, Meta(min_length=1)]
Period = Annotated[float, Meta(gt=0, le=1e9)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ENDPOINTS = ("/responses", "/chat/completions", "/messages")


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Credentialed(Table, kw_only=True):
    name: Name
    key: str | None = None
    key_env: Name | None = None

    def __post_init__(self) -> None:
        if self.key is not None and self.key_env:
            raise ValueError("give `key` or `key_env`, not both")
        if self.key_env and not self.key_env.isidentifier():  # Not quoted: it is likely the secret itself.
            raise ValueError("`key_env` takes the name of a variable. The secret itself goes in `key`")

    def read_key(self, place: str) -> None:
        if self.key_env:
            self.key = os.environ.get(self.key_env, "").strip()
            if not self.key:
                named = self.key_env if self.key_env.isupper() else f"of `{self.name}`"
                raise ValueError(f"`{place}.key_env`: the variable {named} is not set")
        if self.key is not None and not re.fullmatch(r"[!-~]+", self.key):
            raise ValueError(f"`{place}.key` must be printable ASCII, with no spaces, and not empty")


class Key(Credentialed, kw_only=True):
    models: list[str] | None = None
    expires: Any = None  # A TOML date or date-time; an aware datetime once loaded.
    spend_limit: Decimal | None = None
    public_events_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key is None and not self.key_env:
            raise ValueError("a client key needs `key` or `key_env`")
        _check_amounts(spend_limit=self.spend_limit)
        if self.expires is not None:
            if not isinstance(self.expires, date):
                raise ValueError("`expires` must be a date with no quotes, such as 2030-01-31")
            moment = (
                self.expires if isinstance(self.expires, datetime) else datetime.combine(self.expires, time())
            )
            self.expires = moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def allows(self, model: str) -> bool:
        return self.models is None or model in self.models


class Timeouts(Table):
    connect: Period = 10
    first_byte: Period = 120
    unary: Period = 900  # Takes the place of `first_byte` when the reply comes only once it is whole.
    idle: Period = 300
    keepalive: Period = 15
    hold: Seconds = 0.25


class BreakerSettings(Table):
    failures: Annotated[int, Meta(ge=1)] = 5
    cooldown: Period = 10
    max_cooldown: Period = 60


class Channel(Credentialed, kw_only=True):
    base_url: str
    protocol: Literal["responses", "chat", "anthropic"] = "responses"
    native_passthrough: bool = False
    websocket: bool = False
    tool_bridge: bool = False
    headers: dict[str, str] = {}
    cache_hints: Mode | None = None
    prompt_caching: bool | None = None
    cache_hint_host: Host | None = None
    cache_hint_id: Literal["cut", "digest", "scoped"] = "cut"
    translation: Options = field(default_factory=Options)
    timeouts: Timeouts = field(default_factory=Timeouts)
    breaker: BreakerSettings = field(default_factory=BreakerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_base_url(self.base_url)
        if self.tool_bridge and (self.native_passthrough or self.websocket):
            raise ValueError("`tool_bridge` cannot go with `native_passthrough` or `websocket`")
        if self.websocket and not self.is_native("responses"):
            raise ValueError('`websocket` needs `protocol = "responses"` and `native_passthrough = true`')
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isprintable()):
                raise ValueError(
                    f"`headers` has an entry that HTTP does not allow: {name.partition(':')[0]!r}"
                )
            if name.lower() in ("content-length", "transfer-encoding", "content-encoding"):
                raise ValueError(f"`headers` must leave {name} to the gateway")

    def is_native(self, protocol: str) -> bool:
        return self.native_passthrough and self.protocol == protocol


class Price(Table):
    """For a million tokens. Cached and cache-write tokens cost what input does, unless given."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None
    cache_write: Decimal | None = None

    def __post_init__(self) -> None:
        _check_amounts(input=self.input, output=self.output, cached=self.cached, cache_write=self.cache_write)


class Member(Table):
    channel: str
    model: Name | None = None  # The group's own name, unless given.
    weight: Period = 1
    cache_hints: Mode | None = None
    explicit_cache_mode: bool = False
    price: Price | None = None


class Group(Table):
    model: Name
    members: Annotated[list[Member], Meta(min_length=1)]
    order: Literal["priority", "weighted", "round-robin", "random"] = "priority"
    sticky_seconds: Seconds = 3600
    codex: dict[str, Any] = {}  # Laid over this model's entry in Codex's catalogue.


class Config(Table):
    listen: str = "127.0.0.1:8080"
    state_dir: str = "hopspec-state"
    websocket: bool = True
    max_body_bytes: Annotated[int, Meta(ge=1)] = 64 << 20
    drain_seconds: Seconds = 30
    log_requests: bool = True
    keys: list[Key] = []
    channels: list[Channel] = []
    groups: list[Group] = []
    bridge: dict[str, Any] = {}

    @property
    def state(self) -> Path:
        return Path(self.state_dir)

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"`listen` must be HOST:PORT, not {self.listen!r}")
        return host.strip("[]") or "127.0.0.1", int(port)

    def read_keys(self) -> None:
        """Fill in each `key` from its `key_env`. Only serving needs the secrets."""
        for table, entries in (("keys", self.keys), ("channels", self.channels)):
            for position, entry in enumerate(entries):
                entry.read_key(f"{table}[{position}]")
        if len({key.key for key in self.keys}) < len(self.keys):
            raise ValueError("two entries of `keys` have the same `key`")


def load(path: Path) -> Config:
    """Raises ValueError, naming the key that is wrong."""
    config = tomlfile.parse(path.read_bytes(), Config)
    config.state_dir = str(path.parent / Path(config.state_dir).expanduser())
    if not config.keys:
        raise ValueError("`keys` is empty: add a [[keys]] entry, since every client must present one")
    _check_unique("keys", "name", [key.name for key in config.keys])
    _check_unique("channels", "name", [channel.name for channel in config.channels])
    _check_unique("groups", "model", [group.model for group in config.groups])
    channels = {channel.name: channel for channel in config.channels}
    for position, group in enumerate(config.groups):
        for index, member in enumerate(group.members):
            _check_known(f"groups[{position}].members[{index}].channel", member.channel, channels)
    for position, key in enumerate(config.keys):
        _check_key(f"keys[{position}]", key, {group.model: group for group in config.groups})
    return config


def _check_key(place: str, key: Key, groups: dict[str, Group]) -> None:
    for model in key.models or ():
        _check_known(f"{place}.models", model, groups)
    if key.spend_limit is not None:
        for model, group in groups.items():
            if key.allows(model) and any(member.price is None for member in group.members):
                raise ValueError(f"`{place}.spend_limit` cannot hold: a member of `{model}` has no `price`")


def _check_known(place: str, name: str, known: dict[str, Any]) -> None:
    if name not in known:
        raise ValueError(
            f"`{place}` names `{name}`, which is not defined{tomlfile.suggestion(name, list(known))}"
        )


def _check_unique(table: str, column: str, values: list[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{count} entries of `{table}` have the `{column}` `{value}`")


def _check_amounts(**amounts: Decimal | None) -> None:
    for name, amount in amounts.items():
        if amount is not None and not (amount.is_finite() and amount >= 0):
            raise ValueError(f"`{name}` must be zero or more")


def _check_base_url(base_url: str) -> None:
    try:
        url = urlsplit(base_url)
        host = (url.hostname or "").encode("idna")
        plain = base_url.isprintable() and " " not in base_url and "\\" not in base_url
        usable = url.scheme in ("http", "https") and host and url.port != 0 and plain
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("`base_url` must be an http or https URL, such as http://127.0.0.1:9000/v1")
    if url.username is not None:
        raise ValueError("`base_url` must not hold a credential: use `key` or `headers`")
    if url.path.rstrip("/").endswith(_ENDPOINTS):
        raise ValueError(
            "`base_url` must stop before the endpoint's own path, as in http://127.0.0.1:9000/v1"
        )
