"""Sends state back to the upstream that issued it, and keeps a conversation on one channel.

A response id, an item reference, a container and a compaction go to their issuer or nowhere. Reasoning and
turn state go to their issuer first, and are left out for any other upstream. A conversation goes first to
the channel that last served it.

Only digests are stored. State that the gateway never saw issued is passed on untouched, but for a response id
where there are several keys: it could be another's, in a spelling that the upstream takes for the same.
"""

import hashlib
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from hopspec_gateway.body import Body, array, text_in
from hopspec_gateway.call import Call
from hopspec_gateway.config import Key
from hopspec_gateway.errors import Refusal
from hopspec_gateway.headers import TURN_STATE
from hopspec_gateway.routing import Pool, Route, Target
from hopspec_gateway.store import Store
from hopspec_wire.jsontext import dumps

RETENTION_SECONDS = 90 * 86400
_SEALED = ("reasoning", "compaction")

Accounts = frozenset[object]


class _Record(NamedTuple):
    channel: str
    key: str
    time: float


@dataclass(slots=True)
class Claims:
    """The accounts that the state in one request belongs to."""

    required: list[tuple[str, Accounts]] = field(default_factory=list)  # With the field that binds it.
    preferred: list[Accounts] = field(default_factory=list)  # The strongest first.
    reasoning: dict[int, Accounts] = field(default_factory=dict)  # By position in `input`.
    turn: Accounts = frozenset()

    def arrange(self, targets: list[Target]) -> list[Target]:
        for param, accounts in self.required:
            targets = [target for target in targets if target.route.account in accounts]
            if not targets:
                message = f"`{param}` was issued by an upstream that does not serve this model."
                raise Refusal(400, "state_not_portable", message, param)
        if not self.preferred:
            return targets
        return sorted(targets, key=lambda one: [one.route.account not in each for each in self.preferred])

    def foreign_turn(self, route: Route) -> bool:
        return bool(self.turn) and route.account not in self.turn

    def body_for(self, route: Route, body: Body) -> Body:
        """The request without what this upstream would refuse, and turn an outage into a 400."""
        changes: dict[str, bytes | None] = {}
        if foreign := {at for at, accounts in self.reasoning.items() if route.account not in accounts}:
            changes["input"] = array(
                [raw for at, raw in enumerate(body.elements("input")) if at not in foreign]
            )
        if self.foreign_turn(route) and _turn_in_body(body):
            metadata = body.get("client_metadata")
            del metadata[TURN_STATE]
            changes["client_metadata"] = dumps(metadata)
        return Body(body.edited(changes)) if changes else body


class Affinity:
    def __init__(self, store: Store, routes: dict[str, Route], keys: list[Key]) -> None:
        self._shared = len(keys) > 1
        self._store = store
        self._routes = routes

    def remember(self, call: Call, route: Route, kind: str, value: str) -> None:
        # A compaction's reply repeats the caller's own items, which is no proof of owning them.
        if kind == "item" and not (call.stored and call.endpoint == "responses"):
            return
        record = (_digest(kind, value), route.channel.name, call.key.name, time.time())
        self._store.write("REPLACE INTO issued VALUES (?, ?, ?, ?)", record)

    def stick(self, call: Call, route: Route) -> None:
        if call.conversation and call.endpoint != "alpha/search":  # A search builds no cache to stay with.
            self.remember(call, route, "conversation", f"{call.key.name}\n{call.conversation}")

    def claims(self, call: Call, pool: Pool) -> Claims:
        claims, body = Claims(), call.body
        if previous := body.text("previous_response_id"):
            self._claim_stored(claims, call, "response", previous, "previous_response_id")
        for position, tool in enumerate(body.objects("tools")):
            if container := text_in(tool, "container"):
                self._claim_stored(claims, call, "container", container, f"tools[{position}].container")
        if turn := call.headers.get(TURN_STATE):
            claims.turn = self._accounts(self._records("turn", turn))
            claims.preferred.append(claims.turn)
        self._claim_items(claims, call)
        if call.conversation and len(pool.targets) > 1:
            since = time.time() - pool.group.sticky_seconds
            records = self._records("conversation", f"{call.key.name}\n{call.conversation}")
            claims.preferred += [self._accounts([record]) for record in records if record.time > since]
        return claims

    def prune(self, part: int) -> None:
        """Forget old records among those whose digest starts with the byte `part`: a short job each time."""
        bounds = (bytes([part]), bytes([part]) + b"\xff" * 16, time.time() - RETENTION_SECONDS)
        self._store.write("DELETE FROM issued WHERE digest BETWEEN ? AND ? AND time < ?", bounds)

    def _claim_stored(self, claims: Claims, call: Call, kind: str, id: str, param: str) -> None:
        if accounts := self._accounts(self._owned(call, kind, id, param)):
            claims.required.append((param, accounts))

    def _owned(self, call: Call, kind: str, id: str, param: str) -> list[_Record]:
        """All keys share the upstream's account, so only the gateway can keep their state apart."""
        records = self._records(kind, id)
        if any(record.key == call.key.name for record in records):
            return records
        if kind == "response" and (records or self._shared):
            raise previous_response_not_found()
        if records:
            raise Refusal(404, "not_found", f"The {kind} in `{param}` was not found.", param)
        return []

    def _claim_items(self, claims: Claims, call: Call) -> None:
        for position, item in enumerate(call.body.objects("input")):
            if "encrypted_content" in item and (blob := text_in(item, "encrypted_content")):
                accounts = self._accounts(self._records("ciphertext", blob))
                if accounts and text_in(item, "type") == "reasoning":
                    claims.reasoning[position] = accounts
                elif accounts:  # A compaction stands for the history itself, so it cannot be left out.
                    claims.required.append((f"input[{position}]", accounts))
                if text_in(item, "type") in _SEALED:
                    continue
            if "id" in item and (id := text_in(item, "id")):
                # A reference may leave out its type, and bare reasoning is looked up by its id too.
                kind = text_in(item, "type") or ("message" if "role" in item else "item_reference")
                if kind == "item_reference":
                    self._claim_stored(claims, call, "item", id, f"input[{position}]")
                elif kind == "reasoning":
                    self._owned(call, "item", id, f"input[{position}]")
        claims.preferred += dict.fromkeys(reversed(claims.reasoning.values()))

    def _accounts(self, records: list[_Record]) -> Accounts:
        return frozenset(self._routes[one.channel].account for one in records if one.channel in self._routes)

    def _records(self, kind: str, value: str) -> list[_Record]:
        """Newest first."""
        query = "SELECT channel, key, time FROM issued WHERE digest = ? ORDER BY time DESC"
        return list(map(_Record._make, self._store.database.execute(query, (_digest(kind, value),))))


def previous_response_not_found() -> Refusal:
    """On this code Codex starts again with its full history."""
    return Refusal(
        400, "previous_response_not_found", "The previous response was not found.", "previous_response_id"
    )


def _turn_in_body(body: Body) -> str | None:
    metadata = body.get("client_metadata")
    turn = metadata.get(TURN_STATE) if isinstance(metadata, dict) else None
    return turn if isinstance(turn, str) else None


def _digest(kind: str, value: str) -> bytes:
    return hashlib.sha256(f"{kind}\n{value}".encode(errors="surrogatepass")).digest()[:16]
