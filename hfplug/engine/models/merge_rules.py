"""The work on each merge and each token that building a BPE table needs."""

from typing import Any, Final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed, Ints, zeros
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.word_map import WordMap
from hfplug.engine.models.merger import Merger

SPACE: Final = 0x20


def resolve_merges(vocab: WordMap, merges: list[Any], prefix: str) -> vec[i32]:
    """The ids of each merge's left part, right part and result, up to the first faulty merge."""
    ids = Ints()
    ids.reserve(3 * len(merges))
    chars = Ints()
    for merge in merges:
        middle = _load_merge(merge, chars)
        if middle == ABSENT:
            break
        left = vocab.get(chars.items, 0, middle)
        right = vocab.get(chars.items, middle, chars.size)
        if not _remove_prefix(chars, middle, prefix):
            break
        merged = vocab.get(chars.items, 0, chars.size)
        if left == ABSENT or right == ABSENT or merged == ABSENT:
            break
        ids.push(left)
        ids.push(right)
        ids.push(merged)
    return ids.to_vec()


def _load_merge(merge: object, chars: Ints) -> i64:
    """Put both parts in `chars`, and return where the second starts, or ABSENT."""
    chars.size = 0
    middle: i64 = ABSENT
    if isinstance(merge, str):
        for index in range(len(merge)):
            if ord(merge[index]) != SPACE:
                chars.push(ord(merge[index]))
            elif middle == ABSENT:
                middle = chars.size
            else:
                return ABSENT
    elif isinstance(merge, list) and len(merge) == 2:
        for item in merge:
            part: str = item
            middle = chars.size
            for index in range(len(part)):
                chars.push(ord(part[index]))
    return middle


def _remove_prefix(chars: Ints, start: i64, prefix: str) -> bool:
    size: i64 = len(prefix)
    for index in range(size):
        if start + index == chars.size or chars.at(start + index) != ord(prefix[index]):
            return False
    if size > 0:
        for index in range(start + size, chars.size):
            chars.put(index - size, chars.at(index))
        chars.size -= size
    return True


def find_last_merges(merger: Merger, symbols_: Boxed, bounds_: Boxed) -> vec[i32]:
    """For each word, the rank of the merge that makes it one token, or else ABSENT."""
    symbols: vec[i32] = symbols_
    bounds: vec[i32] = bounds_
    ranks = zeros(len(bounds) - 1)
    word = Ints()
    for index in range(len(ranks)):
        word.size = 0
        for at in range(i64(bounds[index]), i64(bounds[index + 1])):
            word.push(i64(symbols[at]))
        merger.last_rank = ABSENT
        merger.merge(word)
        ranks[index] = ABSENT
        if merger.tokens.size == 1:
            ranks[index] = i32(merger.last_rank)
    return ranks
