"""A recording: real replies as a script that a person can read, with no credential in it."""

import base64
import glob
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import parse_qsl

import yaml

from hopspec_mock.journal import Request
from hopspec_mock.scriptfile import FORMAT
from hopspec_wire.jsontext import Json

MIN_GAP = 0.005  # Shorter waits are the network's noise.
MIN_SECRET = 8  # A shorter key, such as "x", is a placeholder, and masking it would spoil the text.
_SENSITIVE = re.compile(
    r"auth|cookie|api.?key|(?:^|[-_])(?:key|token|sig)$|secret|password|credential|signature|account|organization"
    r"|project",
    re.IGNORECASE,
)


def secrets_in(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """The values of headers or query parameters that may be credentials."""
    values = [value for name, value in pairs if _SENSITIVE.search(name)]
    return {
        word for value in values for word in (value, *re.split(r"[ ;=]+", value)) if len(word) >= MIN_SECRET
    }


class Take:
    """One exchange, filled in as it is relayed."""

    def __init__(self, request: Request) -> None:
        self.when = {"method": request.method, "path": glob.escape(request.path)}
        if isinstance(model := request.json.get("model"), str):
            self.when["model"] = glob.escape(model)
        self.status = 502
        self.headers: list[tuple[str, str]] = []
        self.body = bytearray()
        self.timing: list[list[int | str | float]] = []
        self.cut: Json | None = None

    def waited(self, at: int | str, seconds: float) -> None:
        if seconds >= MIN_GAP:
            self.timing.append([at, round(seconds, 3)])

    def step(self, secrets: Iterable[str]) -> Json:
        def masked(data: bytes) -> bytes:
            for secret in sorted(secrets, key=len, reverse=True):
                raw = secret.encode()
                data = data.replace(raw, b"*" * len(raw))  # The same length, so that offsets hold.
            return data

        kept = {name.lower() for name, _ in self.headers if not _SENSITIVE.search(name)}
        headers = [
            *(
                [name, masked(value.encode()).decode()]
                for name, value in self.headers
                if name.lower() in kept
            ),
            *([name, None] for name in ("content-type", "x-request-id") if name not in kept),
        ]
        step: Json = {
            "when": {name: masked(value.encode()).decode() for name, value in self.when.items()},
            "status": self.status,
            "headers": headers,
            "body": _readable(masked(bytes(self.body))),
        }
        return step | {name: value for name, value in (("timing", self.timing), ("cut", self.cut)) if value}


def _readable(body: bytes) -> str | Json:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(body).decode()}


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # A block would turn these line breaks into line feeds.
        style = '"' if re.search("[\x85\u2028\u2029]", data) else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


class Recording:
    """The file is whole after every exchange, with the steps in the order of their requests."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.secrets: set[str] = set()
        self._steps: dict[Take, str] = {}

    def __len__(self) -> int:
        return sum(map(bool, self._steps.values()))

    def begin(self, request: Request) -> Take:
        self.secrets |= secrets_in([*request.headers, *parse_qsl(request.target.partition("?")[2])])
        take = Take(request)
        self._steps[take] = ""
        return take

    def save(self, take: Take) -> None:
        text = yaml.dump(
            [take.step(self.secrets)],
            Dumper=_Dumper,
            allow_unicode=True,
            sort_keys=False,
            default_flow_style=None,
            width=1 << 30,
        )
        self._steps[take] = text.removesuffix("...\n")
        self._write()

    def _write(self) -> None:
        steps = "".join(self._steps.values())
        head = f"format: {FORMAT}\nstrict: true\nwebsocket: false\nsteps:\n"
        draft = self.path.with_name(f".{self.path.name}.part")
        draft.write_bytes((head + steps).encode())
        draft.replace(self.path)
