"""Compressed files. Their first bytes name the codec, whatever the file is called."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

_LONGEST_ZSTD_WINDOW = 31  # as a power of two; Reddit's dumps need it


class Codec(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # a pattern
    open: Callable[[Any], Any]


def _opener(module: str) -> Callable[[Any], Any]:
    return lambda stored: import_module(module).open(stored, "rb")


def _open_zstd(stored: Any) -> Any:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    window = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    return zstd.open(stored, options=window)


# Unlike Arrow's decoders, these give all that comes before a cut, and only then raise.
CODECS = (
    Codec("gzip", (".gz", ".gzip"), rb"\x1f\x8b\x08", _opener("gzip")),
    Codec("zstd", (".zst", ".zstd"), rb"(?s)(\x50\x2a\x4d\x18.{8})?\x28\xb5\x2f\xfd", _open_zstd),
    Codec("bzip2", (".bz2",), rb"BZh[1-9]1AY&SY", _opener("bz2")),
    Codec("xz", (".xz", ".lzma"), rb"\xfd7zXZ\x00", _opener("lzma")),
    Codec("lz4", (".lz4",), rb"\x04\x22\x4d\x18", _opener("lz4.frame")),
)


def codec_by_suffix(suffix: str) -> Codec | None:
    return next((codec for codec in CODECS if suffix in codec.suffixes), None)


def codec_by_magic(head: bytes) -> Codec | None:
    return next((codec for codec in CODECS if re.match(codec.magic, head)), None)
