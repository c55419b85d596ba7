"""Enough sight to show that an image arrived whole: its size, and the colour of its first pixel."""

import base64
import math
import struct
import zlib

from hopspec_wire.jsontext import Json

_PNG = b"\x89PNG\r\n\x1a\n"
_COLOURS = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "grey": (128, 128, 128),
    "red": (230, 0, 0),
    "green": (0, 190, 0),
    "blue": (0, 0, 230),
    "yellow": (255, 255, 0),
    "orange": (255, 150, 0),
    "purple": (150, 0, 150),
}


def described(item: Json) -> list[str]:
    """A sentence for each image in a message or a tool's output."""
    parts = item.get("content") or item.get("output")
    if not isinstance(parts, list):
        return []
    found = (part for part in parts if isinstance(part, dict) and part.get("type") == "input_image")
    return [_describe(str(part.get("image_url"))) for part in found]


def _describe(url: str) -> str:
    try:
        chunks = _chunks(base64.b64decode(url.partition(";base64,")[2]))
        width, height, depth, kind = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
        # Whatever the filter, the first pixel is stored as it is, after the filter's byte.
        first = zlib.decompressobj().decompress(chunks[b"IDAT"], 9)[1 :: 2 if depth == 16 else 1]
        index = first[0] >> max(8 - depth, 0)
        pixel = chunks[b"PLTE"][3 * index :] if kind == 3 else first if kind in (2, 6) else first[:1] * 3
        colour = min(_COLOURS, key=lambda name: math.dist(_COLOURS[name], pixel[:3]))
    except (ValueError, LookupError, struct.error, zlib.error):
        return "There is an image."
    return f"The image is {colour}, {width} by {height} pixels."


def _chunks(png: bytes) -> dict[bytes, bytes]:
    """The first chunk of each type."""
    chunks: dict[bytes, bytes] = {}
    offset = len(_PNG) if png.startswith(_PNG) else len(png)
    while offset < len(png):
        size, kind = struct.unpack_from(">I4s", png, offset)
        chunks.setdefault(kind, png[offset + 8 : offset + 8 + size])
        offset += size + 12
    return chunks
