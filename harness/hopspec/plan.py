"""The plan: which routes the gateway is to serve. Each lane is a route that one scenario has to itself."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hopspec.errors import UsageError
from hopspec.scenarios import Shape
from hopspec_wire.jsontext import Json


@dataclass(frozen=True)
class Endpoint:
    """One upstream of a lane. `key` and `model` are None where hopspec cannot know them."""

    label: str  # "a" or "b"
    name: str  # Its name on the mock.
    url: str
    key: str | None
    model: str | None
    extras: Json = field(default_factory=dict)


@dataclass(eq=False)
class Lane:
    model: str
    endpoints: list[Endpoint]
    shape: Shape
    base_url: str = ""  # Of the gateway, for this lane.
    headers: dict[str, str] = field(default_factory=dict)  # That the target wants from its clients.
    disrupted: bool = False

    @property
    def second_model(self) -> str:
        return f"{self.model}-second"

    def mapped(self, name: str, endpoint: Endpoint) -> str | None:
        """What an upstream calls the model that clients call `name`."""
        if self.endpoints[0].model == self.model:
            return name
        differs = name == self.second_model and self.shape.second_mapped
        return f"{endpoint.model}-second" if differs else endpoint.model

    def routes(self) -> list[Json]:
        return [
            {"model": name, "upstreams": [_upstream(e, self.mapped(name, e)) for e in self.endpoints]}
            | self.shape.route
            for name in [self.model, self.second_model][: 1 + self.shape.second_model]
        ]


def _upstream(endpoint: Endpoint, model: str | None) -> Json:
    return {
        "url": endpoint.url,
        "key": endpoint.key,
        "model": model,
        "protocol": "responses",
    } | endpoint.extras


KEY = re.compile(r"sk-[0-9a-f]{24}-(?:client|upstream)-[0-9a-f]{12}")


def checked_url(url: str, what: str) -> str:
    """A gateway's base URL. A user name or a query could carry a key into reports."""
    parts = re.fullmatch(
        r"(?i)https?://(?:\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?:/[^\s?#]*)?", url.strip()
    )
    if not parts or int(parts[1] or 0) > 65535:
        raise UsageError(f"{what} must look like http://HOST:PORT/v1, with no user name or query")
    return url.strip().rstrip("/")


def checked_headers(headers: Mapping[str, str], what: str) -> dict[str, str]:
    """Each on one line, under its lower-case name."""
    for name, value in headers.items():
        if (
            not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)
            or not "".join(value.split()).isprintable()
        ):
            raise UsageError(f"{what}: `{name}` is not a valid header")
    return {name.lower(): " ".join(value.split()) for name, value in headers.items()}


def new_key(purpose: str) -> str:
    return f"sk-{secrets.token_hex(12)}-{purpose}-{secrets.token_hex(6)}"


def lay_lanes(
    shapes: list[Shape], features: frozenset[str], limit: int | None, origin: str, refused_url: str
) -> list[Lane]:
    """A lane for each shape given or, under a limit, one for each kind of shape and then as many more as fit."""
    if limit is not None and len(shapes) > limit:
        distinct = [shape for index, shape in enumerate(shapes) if shape not in shapes[:index]]
        distinct.sort(key=shapes.count, reverse=True)
        shapes = (distinct + [distinct[0]] * limit)[:limit]
    return [_lane(number, shape, features, origin, refused_url) for number, shape in enumerate(shapes, 1)]


def _lane(number: int, shape: Shape, features: frozenset[str], origin: str, refused_url: str) -> Lane:
    alias = f"alias-{number}"
    endpoints = []
    for label in "ab" if "failover" in features else "a":
        name = f"lane-{number}-{label}"
        # A name of its own shows an attempt that was built from the one before it.
        model = f"real-{number}{label * (label == 'b')}" if "model-mapping" in features else alias
        host = (
            refused_url.removesuffix("/v1")
            if shape.all_refused or (shape.refused and label == "a")
            else origin
        )
        extras = shape.a if label == "a" or shape.b is None else shape.b
        endpoints.append(Endpoint(label, name, f"{host}/{name}/v1", new_key("upstream"), model, extras))
    return Lane(alias, endpoints, shape)


def plan_of(port: int, client_keys: Sequence[str], lanes: Sequence[Lane]) -> Json:
    """What `HOPSPEC_PLAN` holds."""
    routes = [route for lane in lanes for route in lane.routes()]
    return {"port": port, "client_keys": list(client_keys), "routes": routes}
