"""`encrypted_content` that only its issuer accepts, and only on the item that it was issued for.

It is signed, not secret. It carries its own content, so the vendor stores nothing for it.
"""

import base64
import hmac
import zlib
from typing import Any

from hopspec_wire.jsontext import dumps, loads

_PREFIX = "gAAAAA"
_SIGNATURE = 16


def seal(secret: bytes, kind: str, item_id: object, memory: list[str]) -> str:
    return _signed(secret, zlib.compress(dumps([kind, item_id, memory]), 1))


def _signed(secret: bytes, payload: bytes) -> str:
    signature = hmac.digest(secret, payload, "sha256")[:_SIGNATURE]
    return _PREFIX + base64.urlsafe_b64encode(signature + payload).decode()


def unseal(secret: bytes, kind: str, item_id: object, blob: Any) -> list[str] | None:
    """What was sealed, or None. Clients may replay an item without its id, but not under another."""
    try:
        payload = base64.urlsafe_b64decode(blob[len(_PREFIX) :])[_SIGNATURE:]
    except (ValueError, TypeError, KeyError):
        return None
    if _signed(secret, payload) != blob:
        return None
    sealed_kind, sealed_id, memory = loads(zlib.decompress(payload))
    return list(memory) if sealed_kind == kind and item_id in (None, sealed_id) else None
