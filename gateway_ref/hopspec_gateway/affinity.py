"""Sends state back to the upstream that issued it, and keeps a conversation on one channel.

| In the request        | Goes to its issuer | On another channel       |
|-----------------------|--------------------|--------------------------|
| previous_response_id  | always             | never sent               |
| a compaction item     | always             | never sent               |
| a reasoning item      | first              | the whole item is left out |
| turn state            | first              | left out                 |
| a conversation's id   | first              | sent as it is            |

Only digests are stored. State that the gateway never saw issued is passed on untouched.
"""

import hashlib
import time
from dataclasses import dataclass, field

from hopspec_gateway.body import Body, array
from hopspec_gateway.call import Call
from hopspec_gateway.errors import Refusal
from hopspec_gateway.headers import TURN_STATE
from hopspec_gateway.reply import parse_object
from hopspec_gateway.routing import Pool, Route, Target
from hopspec_gateway.store import Store
from hopspec_wire.jsontext import dumps

RETENTION_SECONDS = 90 * 86400
_CIPHERTEXT = b'"encrypted_content"'

Accounts = frozenset[object]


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
    def __init__(self, store: Store, routes: dict[str, Route]) -> None:
        self._store = store
        self._routes = routes

    def remember(self, call: Call, route: Route, kind: str, value: str) -> None:
        record = (_digest(kind, value), route.channel.name, call.key.name, time.time())
        self._store.write("REPLACE INTO issued VALUES (?, ?, ?, ?)", record)

    def stick(self, call: Call, route: Route) -> None:
        if call.conversation:
            self.remember(call, route, "conversation", f"{call.key.name}\n{call.conversation}")

    def claims(self, call: Call, pool: Pool) -> Claims:
        claims, body = Claims(), call.body
        if previous := body.text("previous_response_id"):
            self._claim_response(claims, call, previous)
        if turn := call.headers.get(TURN_STATE) or (call.socket and _turn_in_body(body)):
            claims.turn = self._accounts("turn", turn)
            claims.preferred.append(claims.turn)
        if _CIPHERTEXT in body.raw:
            self._claim_ciphertext(claims, body)
        if call.conversation and len(pool.targets) > 1:
            since = time.time() - pool.group.sticky_seconds
            records = self._records("conversation", f"{call.key.name}\n{call.conversation}")
            claims.preferred += [frozenset({route.account}) for route, _, at in records if at > since]
        return claims

    def prune(self, part: int) -> None:
        """Forget old records among those whose digest starts with the byte `part`: a short job each time."""
        bounds = (bytes([part]), bytes([part]) + b"\xff" * 16, time.time() - RETENTION_SECONDS)
        self._store.write("DELETE FROM issued WHERE digest BETWEEN ? AND ? AND time < ?", bounds)

    def _claim_response(self, claims: Claims, call: Call, id: str) -> None:
        found = self._store.database.execute(
            "SELECT key FROM issued WHERE digest = ?", (_digest("response", id),)
        )
        owners = {key for (key,) in found}
        if owners and call.key.name not in owners:
            raise previous_response_not_found()
        if accounts := self._accounts("response", id):
            claims.required.append(("previous_response_id", accounts))

    def _claim_ciphertext(self, claims: Claims, body: Body) -> None:
        for position, raw in enumerate(body.elements("input")):
            item = parse_object(raw) if _CIPHERTEXT in raw else None
            blob = item.get("encrypted_content") if item else None
            if item and isinstance(blob, str) and (accounts := self._accounts("ciphertext", blob)):
                if item.get("type") == "reasoning":
                    claims.reasoning[position] = accounts
                else:  # A compaction stands for the history itself, so it cannot be left out.
                    claims.required.append((f"input[{position}]", accounts))
        claims.preferred += dict.fromkeys(reversed(claims.reasoning.values()))

    def _accounts(self, kind: str, value: str) -> Accounts:
        return frozenset(route.account for route, _, _ in self._records(kind, value))

    def _records(self, kind: str, value: str) -> list[tuple[Route, str, float]]:
        """Newest first."""
        query = "SELECT channel, key, time FROM issued WHERE digest = ? ORDER BY time DESC"
        found = self._store.database.execute(query, (_digest(kind, value),))
        return [(self._routes[channel], key, at) for channel, key, at in found if channel in self._routes]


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
