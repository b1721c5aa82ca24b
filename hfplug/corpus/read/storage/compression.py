"""Compressed files. Their first bytes name the codec, whatever the file is called."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

_LONGEST_ZSTD_WINDOW = 31  # as a power of two; Reddit's dumps need it
_READ_AT_ONCE = 1 << 13


class Codec(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # a pattern
    open: Callable[[Any], Any]


def _opener(module: str) -> Callable[[Any], Any]:
    return lambda stored: import_module(module).open(stored, "rb")


class _Streams:
    """Streams one after another. `bz2.open` and `lzma.open` end silently at a damaged later one."""

    def __init__(self, stored: Any, new_decoder: Callable[[], Any]) -> None:
        self._stored, self._new_decoder, self._decoder = stored, new_decoder, new_decoder()

    def read1(self, size: int) -> bytes:
        while True:
            data = b""
            if self._decoder.eof:
                data = self._decoder.unused_data
                while not (data := data.lstrip(b"\0")):  # padding
                    if not (data := self._stored.read1(_READ_AT_ONCE)):
                        return b""
                self._decoder = self._new_decoder()
            elif self._decoder.needs_input and not (data := self._stored.read1(_READ_AT_ONCE)):
                raise EOFError("the file ends before its end-of-stream marker")
            if plain := self._decoder.decompress(data, size):
                return bytes(plain)


def _joined(module: str, decoder: str) -> Callable[[Any], Any]:
    return lambda stored: _Streams(stored, getattr(import_module(module), decoder))


def _open_zstd(stored: Any) -> Any:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    window = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    return zstd.open(stored, options=window)


# Unlike Arrow's decoders, these give all that comes before a cut, and only then raise.
CODECS = (
    Codec("gzip", (".gz", ".gzip"), rb"\x1f\x8b\x08", _opener("gzip")),
    Codec("zstd", (".zst", ".zstd"), rb"(?s)(\x50\x2a\x4d\x18.{8})?\x28\xb5\x2f\xfd", _open_zstd),
    Codec("bzip2", (".bz2",), rb"BZh[1-9]1AY&SY", _joined("bz2", "BZ2Decompressor")),
    Codec("xz", (".xz", ".lzma"), rb"\xfd7zXZ\x00", _joined("lzma", "LZMADecompressor")),
    Codec("lz4", (".lz4",), rb"\x04\x22\x4d\x18", _opener("lz4.frame")),
)


def codec_by_suffix(suffix: str) -> Codec | None:
    return next((codec for codec in CODECS if suffix in codec.suffixes), None)


def codec_by_magic(head: bytes) -> Codec | None:
    return next((codec for codec in CODECS if re.match(codec.magic, head)), None)
