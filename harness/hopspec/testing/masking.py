"""Makes a reply the same from run to run, and leaves every other byte alone."""

import re
from collections import Counter

_OPAQUE = re.compile(rb'("(id|\w+_id|encrypted_content|obfuscation)"\s*:\s*")((?:[^"\\]|\\.)+)')
_TIME = re.compile(rb'("(?:created|\w+_at)"\s*:\s*)\d+(\.\d+)?')
_ID_PREFIX = re.compile(rb"[a-z]{1,10}[_-]")


def mask(body: bytes) -> bytes:
    """Numbers the ids and ciphertext, blanks the padding, and sets the times to 0.

    Equal values get equal numbers, and an id keeps its prefix, so an id that changes in mid-stream shows.
    """
    names: dict[bytes, bytes] = {}
    counts: Counter[bytes] = Counter()

    def rename(found: re.Match[bytes]) -> bytes:
        start, field, value = found.groups()
        if field == b"obfuscation":
            return start
        if value not in names:
            prefix = _ID_PREFIX.match(value) if field.endswith(b"id") else None
            kind = prefix[0] if prefix else b""
            counts[kind] += 1
            names[value] = b"%b<%d>" % (kind, counts[kind])
        return start + names[value]

    return _TIME.sub(lambda found: found[1] + (b"0.0" if found[2] else b"0"), _OPAQUE.sub(rename, body))
