"""What both sides need to know of each protocol."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from hopspec_gateway.errors import CannotCarry
from hopspec_wire import anthropic, chat
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.assemble import Reader
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.follow import Writer
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.prompt import Inbound, Outbound


class Codec(Protocol):
    def write_request(self, request: Json, options: Options) -> Outbound: ...

    def read_request(self, body: Json) -> Inbound: ...

    def write_reply(self, response: Json) -> Json: ...

    @property
    def StreamReader(self) -> Callable[[Outbound], Reader]: ...

    @property
    def StreamWriter(self) -> Callable[[Json], Writer]: ...


CODECS: dict[str, Codec] = {"chat": chat, "anthropic": anthropic}
PATHS = {"chat": "chat/completions", "anthropic": "messages"}


@contextmanager
def carrying() -> Iterator[None]:
    """Lets routing try another channel for what this one cannot carry."""
    try:
        yield
    except Untranslatable as error:
        raise CannotCarry(error.param, f"{error.reason}.") from None


def note_omitted(record: Json, omitted: list[str]) -> None:
    """Put what was left out on the attempt's record, which feeds the ledger and a reply header."""
    if omitted:
        record["omitted"] = sorted({*record.get("omitted", ()), *omitted})
