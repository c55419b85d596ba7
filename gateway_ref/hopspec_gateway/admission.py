"""Who may ask, and for what. Every request passes here, and so does every turn on a WebSocket."""

import hashlib
import time

from multidict import MultiMapping

from hopspec_gateway.config import Key
from hopspec_gateway.errors import Refusal
from hopspec_gateway.ledger import label
from hopspec_gateway.routing import Pool


class Admission:
    def __init__(self, keys: list[Key], pools: dict[str, Pool]) -> None:
        # Looked up by digest, so that the time taken says nothing about a near miss.
        self._keys = {_digest(key.key or ""): key for key in keys}
        self._pools = pools

    def identify(self, headers: MultiMapping[str]) -> Key:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        for given in (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key")):
            if given and (key := self._keys.get(_digest(given))):
                _check_expiry(key)
                return key
        message = "The API key is missing or unknown. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, "invalid_api_key", message, headers={"WWW-Authenticate": "Bearer"})

    def admit(self, key: Key, model: str) -> Pool:
        _check_expiry(key)
        if not model.strip():
            raise Refusal(400, "missing_required_parameter", "`model` must be a model's name.", "model")
        if not key.allows(model):
            raise Refusal(403, "model_not_allowed", f"This key may not use `{label(model)}`.", "model")
        if model not in self._pools:
            raise Refusal(404, "model_not_found", f"The model `{label(model)}` does not exist.", "model")
        return self._pools[model]


def _check_expiry(key: Key) -> None:
    if key.expires and time.time() >= key.expires.timestamp():
        raise Refusal(
            401, "invalid_api_key", "The API key has expired.", headers={"WWW-Authenticate": "Bearer"}
        )


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()
