"""HTTP content codings, decoded within a size limit."""

import sys
import zlib
from typing import Any

CODINGS = ("identity", "gzip", "deflate", "zstd")
_WBITS = {"gzip": 31, "deflate": 15}
_MOST_COPIED = 1 << 29  # The end of each member copies all that follows it.


class CodingError(ValueError):
    """The bytes are not in the coding that was declared."""


class UnknownCoding(CodingError):
    pass


class TooLarge(CodingError):
    pass


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _name(header: str | None) -> str:
    coding = (header or "").strip().lower().removeprefix("x-") or "identity"
    if coding not in CODINGS:
        raise UnknownCoding(f"content coding {header!r} is not one of {', '.join(CODINGS)}")
    return coding


class Decompressor:
    """Decodes a body chunk by chunk. `limit` bounds the output of one `feed`."""

    def __init__(self, coding: str | None, limit: int) -> None:
        self.coding = _name(coding)
        self._limit = limit
        self._member: Any = None

    @property
    def finished(self) -> bool:
        return self._member is None

    def feed(self, chunk: bytes) -> bytes:
        if self.coding == "identity":
            return self._bounded(chunk)
        zstd = _zstd() if self.coding == "zstd" else None
        invalid = zstd.ZstdError if zstd else zlib.error
        out, copied = bytearray(), 0
        while chunk:  # gzip and zstd both allow several members in one body.
            if self._member is None:
                self._member = zstd.ZstdDecompressor() if zstd else zlib.decompressobj(_WBITS[self.coding])
            try:
                out += self._member.decompress(chunk, self._limit + 1 - len(out))
            except invalid as error:
                raise CodingError(f"the body is not valid {self.coding}: {error}") from None
            if len(out) > self._limit or not self._member.eof:
                break
            chunk, self._member = self._member.unused_data, None
            if (copied := copied + len(chunk)) > _MOST_COPIED:
                raise CodingError(f"the {self.coding} body has too many members")
        return self._bounded(bytes(out))

    def _bounded(self, data: bytes) -> bytes:
        if len(data) > self._limit:
            raise TooLarge(f"the body is larger than {self._limit} bytes")
        return data


class Compressor:
    """Encodes a body so that each piece can be decoded as soon as it arrives."""

    def __init__(self, coding: str) -> None:
        self.coding = _name(coding)
        self._engine: Any = None
        if self.coding == "zstd":
            self._engine = _zstd().ZstdCompressor()
            self._flush = self._engine.FLUSH_BLOCK
        elif self.coding != "identity":
            self._engine = zlib.compressobj(wbits=_WBITS[self.coding])
            self._flush = zlib.Z_SYNC_FLUSH

    def feed(self, piece: bytes) -> bytes:
        return self._engine.compress(piece) + self._engine.flush(self._flush) if self._engine else piece

    def finish(self) -> bytes:
        return self._engine.flush() if self._engine else b""


def decompress(body: bytes, coding: str | None, limit: int) -> bytes:
    decompressor = Decompressor(coding, limit)
    plain = decompressor.feed(body)
    if not decompressor.finished:
        raise CodingError(f"the {decompressor.coding} body is cut short")
    return plain


def compress(body: bytes, coding: str) -> bytes:
    compressor = Compressor(coding)
    return compressor.feed(body) + compressor.finish()
