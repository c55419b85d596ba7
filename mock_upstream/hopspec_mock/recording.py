"""A recording: real replies as a script that a person can read, with no credential in it."""

import base64
import glob
import re
import time
from pathlib import Path
from urllib.parse import parse_qsl

import yaml

from hopspec_mock.credentials import SENSITIVE, Credentials
from hopspec_mock.journal import Request
from hopspec_mock.scriptfile import FORMAT
from hopspec_wire.jsontext import Json

MIN_GAP = 0.005  # Shorter waits are added to the next.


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
        self._since = request.received_at

    def reached(self, at: int | str) -> None:
        """Note how long the upstream took to go on from this position."""
        if (now := time.monotonic()) - self._since >= MIN_GAP:
            self.timing.append([at, round(now - self._since, 3)])
            self._since = now

    def step(self, credentials: Credentials) -> Json:
        kept = [
            [name, credentials.masked_text(value)]
            for name, value in self.headers
            if not SENSITIVE.search(name)
        ]
        names = {name.lower() for name, _ in kept}
        step: Json = {
            "when": {name: credentials.masked_text(value) for name, value in self.when.items()},
            "status": self.status,
            "headers": [
                *kept,
                *([name, None] for name in ("content-type", "x-request-id") if name not in names),
            ],
            "body": _readable(credentials.masked(bytes(self.body))),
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
        self.credentials = Credentials()
        self.is_written = True
        self._steps: dict[Take, str] = {}

    def __len__(self) -> int:
        return sum(map(bool, self._steps.values()))

    def begin(self, request: Request) -> Take:
        self.credentials.learn([*request.headers, *parse_qsl(request.target.partition("?")[2])])
        take = Take(request)
        self._steps[take] = ""
        return take

    def save(self, take: Take) -> None:
        """Raises OSError as `write` does."""
        for value in (value for name, value in take.headers if SENSITIVE.search(name)):
            self.credentials.learn_opaque(value)
        text = yaml.dump(
            [take.step(self.credentials)],
            Dumper=_Dumper,
            allow_unicode=True,
            sort_keys=False,
            default_flow_style=None,
            width=1 << 30,
        )
        self._steps[take] = text.removesuffix("...\n")
        take.body.clear()
        self.write()

    def write(self) -> None:
        """Raises OSError. The file then stays as it was, and the steps are kept for another try."""
        self.is_written = False
        steps = "".join(self._steps.values())
        head = f"format: {FORMAT}\nstrict: true\nwebsocket: false\nsteps:\n"
        draft = self.path.with_name(f".{self.path.name}.part")
        try:
            draft.write_bytes((head + steps).encode())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        self.is_written = True
