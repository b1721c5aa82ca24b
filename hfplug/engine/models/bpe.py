"""BPE over characters, or over bytes when the pipeline ends in ByteLevel."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u8

from hfplug.engine import utf8
from hfplug.engine.ints import Ints
from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.word_map import HEADER, load_word_map
from hfplug.engine.models.base import (
    Model,
    Tokens,
    fall_back_to_bytes,
    require_unknown,
)
from hfplug.engine.models.lanes import NO_LANE, Lanes
from hfplug.engine.models.merger import Merger
from hfplug.engine.models.queue import Queue
from hfplug.engine.tables import BpeTable

SHAPE_MASK: Final = (1 << 14) - 1


def _shape(units: vec[i32], start: i64, end: i64) -> i64:
    """A hash of a word that needs no loop. Few pieces have the shape of a whole-only token."""
    middle = i64(units[(start + end) >> 1])
    return (((end - start) * 61 + middle) * 251 + i64(units[end - 1])) & SHAPE_MASK


def _shapes_in(pool: vec[i32]) -> vec[u8]:
    shapes = vec[u8]([0] * (SHAPE_MASK + 1))
    start: i64 = HEADER
    while start < len(pool):
        end = start + i64(pool[start - 1])
        if start < end:
            shapes[_shape(pool, start, end)] = 1
        start = end + HEADER
    return shapes


@final
class Bpe(Model):
    def __init__(self, table: BpeTable) -> None:
        self.reads_bytes = table.byte_level
        # The pieces that are one token only by `ignore_merges`.
        self.whole = load_word_map(table.whole)
        self.has_whole: bool = len(self.whole.pool.items) > 0
        self.whole_shapes = _shapes_in(self.whole.pool.items)
        # A character's token with no affix, with the prefix, with the suffix, and with both.
        self.alphabets = [CharTable(alphabet) for alphabet in table.alphabets]
        self.prefix = bytes(table.prefix, "utf-8")
        self.suffix = bytes(table.suffix, "utf-8")
        self.fallback: vec[i32] = table.fallback
        self.unknown: i64 = table.unknown
        self.fuse_unknown: bool = table.fuse_unknown
        self.merger = Merger(table.merges)
        self.lanes = Lanes(self.merger, self.alphabets[0])
        self.taken_lanes = Ints()  # by piece
        self.symbols = Ints()
        self.symbol_ends = Ints()  # from 0, in bytes as `tokenizers` counts; only when aligned
        self.spelling = Ints()

    def encode_all(self, queue: Queue, out: Tokens) -> None:
        if self.has_whole:
            self._find_whole(queue)
        lanes = self.lanes
        taken = self.taken_lanes
        is_plain = len(self.alphabets) == 1
        lanes.touch_first_ranks(queue.units.items, queue.units.size)
        first: i64 = 0
        while first < queue.size():
            lanes.clear()
            taken.size = 0
            while first + taken.size < queue.size() and lanes.has_room():
                piece = first + taken.size
                lane: i64 = NO_LANE
                if is_plain and queue.tokens.at(piece) == ABSENT:
                    lane = lanes.add(queue.units.items, queue.start(piece), queue.end(piece))
                taken.push(lane)
            lanes.merge()
            for index in range(taken.size):
                if taken.at(index) == NO_LANE:
                    self.encode_piece(queue, first + index, out)
                else:
                    lanes.read(taken.at(index), out.ids)
                    if out.aligned:
                        piece = first + index
                        lanes.place(taken.at(index), queue.start(piece), queue.end(piece), out)
                    out.end_piece()
            first += taken.size

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        """A piece that has no lane: it is long, or has affixes or unknown characters."""
        self._find_symbols(units, start, end, out.aligned)
        merger = self.merger
        merger.merge(self.symbols)
        if out.aligned:
            self._push_aligned(units, start, end, out)
        else:
            out.ids.extend(merger.tokens.items, 0, merger.tokens.size)

    def release(self) -> None:
        for scratch in (self.symbols, self.symbol_ends, self.taken_lanes):
            scratch.release()
        self.merger.release()

    def _find_whole(self, queue: Queue) -> None:
        units = queue.units.items
        for piece in range(queue.size()):
            start, end = queue.start(piece), queue.end(piece)
            if queue.tokens.at(piece) == ABSENT and self.whole_shapes[_shape(units, start, end)]:
                queue.tokens.put(piece, self.whole.get(units, start, end))

    def _find_symbols(self, units: vec[i32], start: i64, end: i64, aligned: bool) -> None:
        self.symbols.size = 0
        self.symbols.reserve(end - start)
        self.symbol_ends.size = 1
        alphabet = self.alphabets[0]
        has_affixes = len(self.alphabets) > 1
        pending: i64 = 0  # the width of an unknown run; it comes out after later fallback bytes
        for at in range(start, end):
            unit = i64(units[at])
            if has_affixes:
                alphabet = self.alphabets[i64(at > start) + 2 * i64(at == end - 1)]
            token = alphabet.get(unit)
            if token == ABSENT and self._falls_back(unit, at > start, at == end - 1):
                for index in range(self.spelling.size):
                    self._add(self.spelling.at(index), 1, aligned)
                continue
            if pending > 0 and (token != ABSENT or not self.fuse_unknown):
                self._add(self.unknown, pending, aligned)
                pending = 0
            if token != ABSENT:
                self._add(token, self._width(unit), aligned)
            elif require_unknown(self.unknown) != ABSENT:
                pending += self._width(unit)
        if pending > 0:
            self._add(self.unknown, pending, aligned)

    def _add(self, token: i64, width: i64, aligned: bool) -> None:
        self.symbols.push(token)
        if aligned:
            ends = self.symbol_ends
            ends.push(ends.at(ends.size - 1) + width)

    def _falls_back(self, char: i64, prefixed: bool, suffixed: bool) -> bool:
        spelling = self.spelling
        spelling.size = 0
        for byte in self.prefix if prefixed else b"":
            spelling.push(byte)
        utf8.push_bytes(char, spelling)
        for byte in self.suffix if suffixed else b"":
            spelling.push(byte)
        return fall_back_to_bytes(self.fallback, spelling)

    def _width(self, unit: i64) -> i64:
        if self.reads_bytes:  # in GPT-2's alphabet only visible ASCII stands for itself
            return 2 - i64(0x21 <= unit <= 0x7E)
        return utf8.width_of(unit)

    def _push_aligned(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        """Lay the tokens over the piece by width, so that a dropped symbol shifts the rest."""
        merger = self.merger
        at = start
        covered = self._width(i64(units[at]))
        done: i64 = 0
        for index in range(merger.tokens.size):
            if covered == done and at + 1 < end:
                at += 1
                covered += self._width(i64(units[at]))
            begin = at
            done = self.symbol_ends.at(merger.ends.at(index))
            while covered < done and at + 1 < end:
                at += 1
                covered += self._width(i64(units[at]))
            out.push(merger.tokens.at(index), begin, at + 1)
