"""The pieces that wait for the model. Given many at once, it can wait for memory only once."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Ints
from hfplug.engine.lookup.pair_map import ABSENT

PIECE_END: Final = 0x1F_FFFE  # no character, so no word goes on past it


@final
class Queue:
    """`units` holds the characters or bytes of each piece, followed by PIECE_END."""

    def __init__(self) -> None:
        self.units = Ints()
        self.starts = Ints()  # of each piece, and then the end of all
        self.tokens = Ints()  # the one token that each piece is known to be, or ABSENT
        self.clear()

    def clear(self) -> None:
        self.units.size = self.starts.size = self.tokens.size = 0
        self.starts.push(0)

    def size(self) -> i64:
        return self.tokens.size

    def start(self, piece: i64) -> i64:
        return self.starts.at(piece)

    def end(self, piece: i64) -> i64:
        return self.starts.at(piece + 1) - 1

    def add(self, chars: vec[i32], start: i64, end: i64, as_bytes: bool) -> None:
        size = self.units.size
        units = self.units.reserve(size + end - start + 1)
        for at in range(start, end):
            char = i64(chars[at])
            if as_bytes and char >= 0x80:
                self.units.size = size
                units = self.units.reserve(size + end - at + utf8.WIDEST)
                char = utf8.encode(char)
                while char > 0xFF:
                    units[size] = i32(char & 0xFF)
                    size += 1
                    char >>= 8
            units[size] = i32(char)
            size += 1
        self._end_piece(size)

    def add_bytes(self, data: bytes, start: i64, end: i64) -> None:
        size = self.units.size
        units = self.units.reserve(size + end - start + 1)
        for at in range(start, end):
            units[size] = i32(data[at])
            size += 1
        self._end_piece(size)

    def _end_piece(self, size: i64) -> None:
        self.units.put(size, PIECE_END)
        self.units.size = size + 1
        self.starts.push(size + 1)
        self.tokens.push(ABSENT)

    def add_token(self, token: i64) -> None:
        self.units.push(PIECE_END)
        self.starts.push(self.units.size)
        self.tokens.push(token)

    def release(self) -> None:
        for scratch in (self.units, self.starts, self.tokens):
            scratch.release()
