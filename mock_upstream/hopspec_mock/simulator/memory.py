"""What the vendor keeps between requests, within bounds."""

from collections import OrderedDict

from hopspec_wire.jsontext import Json, dumps, loads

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


def prompt_of(body: Json, history: list[Json]) -> bytes:
    """What the model reads, in the order that the cache sees it."""
    return dumps((body.get("tools"), body.get("instructions"), history))


class Store:
    """The latest responses and their prompts, for `previous_response_id`."""

    def __init__(self) -> None:
        self._stored: OrderedDict[str, tuple[bytes, bytes, int | None]] = OrderedDict()
        self._size = 0

    def add(self, id: str, response: bytes, prompt: bytes, connection: int | None) -> None:
        """With `store: false`, only the WebSocket `connection` that made a response may continue it."""
        if id in self._stored:
            self.delete(id)
        self._stored[id] = response, prompt, connection
        self._size += len(response) + len(prompt)
        while len(self._stored) > MAX_STORED or (self._size > MAX_STORED_BYTES and len(self._stored) > 1):
            response, prompt, _ = self._stored.popitem(last=False)[1]
            self._size -= len(response) + len(prompt)

    def get(self, id: str, connection: int) -> tuple[Json, list[Json]] | None:
        """A response, and the conversation before it."""
        if id not in self._stored:
            return None
        response, prompt, owner = self._stored[id]
        return (loads(response), loads(prompt)[-1]) if owner in (None, connection) else None

    def evict(self, id: str, connection: int) -> None:
        """A failed continuation costs a WebSocket the response that it alone held."""
        if id in self._stored and self._stored[id][-1] == connection:
            self.delete(id)

    def delete(self, id: str) -> None:
        response, prompt, _ = self._stored.pop(id)
        self._size -= len(response) + len(prompt)
