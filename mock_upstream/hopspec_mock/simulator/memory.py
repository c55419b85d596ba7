"""What the vendor keeps between requests, within bounds."""

from collections import OrderedDict
from typing import NamedTuple

from hopspec_wire.jsontext import Json

BYTES_PER_TOKEN = 4
CACHE_BLOCK_TOKENS = 128
MAX_CACHE_BLOCKS = 100_000
MAX_STORED = 1000
MAX_STORED_BYTES = 128 << 20


def tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


class PromptCache:
    """Remembers prompts in blocks. A block is a hit if the same key has sent it after the same prefix."""

    def __init__(self) -> None:
        self._blocks: set[int] = set()

    def cached_tokens(self, key: object, prompt: bytes) -> int:
        size, chain, blocks = CACHE_BLOCK_TOKENS * BYTES_PER_TOKEN, hash(key), []
        for end in range(size, len(prompt) + 1, size):
            chain = hash((chain, prompt[end - size : end]))
            blocks.append(chain)
        hits = len(self._blocks.intersection(blocks))
        if len(self._blocks) > MAX_CACHE_BLOCKS:
            self._blocks.clear()
        self._blocks.update(blocks)
        return hits * CACHE_BLOCK_TOKENS


class Stored(NamedTuple):
    response: Json
    input: list[Json]  # The whole conversation before it.
    connection: int | None  # With `store: false`, only the WebSocket that made it may continue it.
    size: int


class Store:
    """The latest responses, for `previous_response_id`."""

    def __init__(self) -> None:
        self._stored: OrderedDict[str, Stored] = OrderedDict()
        self._size = 0

    def add(self, id: str, stored: Stored) -> None:
        self._stored[id] = stored
        self._size += stored.size
        while len(self._stored) > MAX_STORED or (self._size > MAX_STORED_BYTES and len(self._stored) > 1):
            self._size -= self._stored.popitem(last=False)[1].size

    def get(self, id: object, connection: int) -> Stored | None:
        stored = self._stored.get(id) if isinstance(id, str) else None
        return stored if stored and stored.connection in (None, connection) else None

    def delete(self, id: str) -> None:
        self._size -= self._stored.pop(id).size
