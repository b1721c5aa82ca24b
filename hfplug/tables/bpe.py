"""The engine's table for BPE, and what safe cuts need to know of its vocabulary."""

from dataclasses import dataclass, replace

import numpy as np

from hfplug.arrays.vecs import from_vec, to_vec
from hfplug.engine.lookup.pair_map import ABSENT, VALUE_MASK
from hfplug.engine.lookup.perfect_map import build_perfect_map
from hfplug.engine.lookup.word_map import load_word_map
from hfplug.engine.models.base import MISSING
from hfplug.engine.models.merge_rules import find_last_merges, resolve_merges
from hfplug.engine.models.merger import Merger
from hfplug.engine.tables import BpeTable, CharRuns, GreedyTable, MergeTable
from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec.byte_tokens import BYTE_ALPHABET
from hfplug.spec.pipeline import Bpe
from hfplug.tables.charsets import Array, code_points, look_up, sparse_table
from hfplug.tables.models import fallback_ids, words_of
from hfplug.tables.words import Words


@dataclass(frozen=True)
class BpeTokens:
    """A BPE vocabulary with no affixes, in the units that the model reads."""

    byte_level: bool
    words: Words
    alphabet: CharRuns
    fallback: Array  # ABSENT throughout if the byte tokens take part in merges
    whole_only: Words  # the tokens that only `ignore_merges` gives


def can_read_bytes(model: Bpe) -> bool:
    """Whether the model can take raw bytes, and spare the ByteLevel step its work."""
    return not (model.prefix or model.suffix or model.byte_fallback)


def build_bpe(model: Bpe, byte_level: bool) -> tuple[BpeTable | GreedyTable, BpeTokens | None]:
    words = spelled_out = words_of(model.vocab)
    if np.bincount(words.ids, minlength=1).max() > 1:
        raise UnsupportedError("a BPE vocabulary that gives one id to two tokens")
    if byte_level:
        words = _as_bytes(words)
    fallback = fallback_ids(model.vocab, model.byte_fallback)
    unknown = ABSENT if model.unknown is None else model.vocab.get(model.unknown, MISSING)
    alphabet = _alphabet(words)
    vocabulary = BpeTokens(byte_level, words, alphabet, fallback, words.select(words.ids < 0))
    if model.greedy:
        if model.prefix or model.suffix:
            raise TokenizerFileError(
                "greedy encoding needs a vocabulary with no word prefix or suffix"
            )
        trie = words.select(~np.isin(words.ids, fallback)).trie()
        return GreedyTable(byte_level, to_vec(fallback), unknown, trie), vocabulary

    merges = _merges(model, spelled_out)
    options = byte_level, to_vec(fallback), unknown, model.fuse_unknown, model.prefix, model.suffix
    if model.prefix or model.suffix:
        whole = words if model.ignore_merges else vocabulary.whole_only
        alphabets = [
            _affixed_alphabet(model.vocab, prefix, suffix)
            for suffix in ("", model.suffix)
            for prefix in ("", model.prefix)
        ]
        return BpeTable(*options, alphabets, whole.word_map(), _merger(merges)), None

    symbols = look_up(alphabet, np.arange(words.units.max(initial=0) + 1))[words.units]
    spelled = words.made_of(symbols != ABSENT)
    last_merges = _last_merges(merges, replace(words, units=symbols).select(spelled))
    reachable = words.lengths == 1
    reachable[spelled] |= last_merges != ABSENT
    if np.isin(merges[:2], [*fallback, unknown]).any():
        vocabulary = replace(vocabulary, fallback=np.full(256, ABSENT))
    else:
        # A merge can only ever apply as the last one of its token's own encoding.
        merges = merges[:, np.sort(last_merges[last_merges != ABSENT])]
    if model.ignore_merges:
        vocabulary = replace(vocabulary, whole_only=words.select(~reachable))
    table = BpeTable(*options, [alphabet], vocabulary.whole_only.word_map(), _merger(merges))
    return table, vocabulary


def _as_bytes(words: Words) -> Words:
    """The words that GPT-2's alphabet can spell, as the bytes that they stand for."""
    alphabet = code_points(BYTE_ALPHABET)
    byte_of = np.full(alphabet.max() + 2, ABSENT, np.int32)
    byte_of[alphabet] = np.arange(256)
    words = replace(words, units=byte_of.take(words.units, mode="clip"))
    return words.select(words.made_of(words.units != ABSENT))


def _alphabet(words: Words) -> CharRuns:
    singles = words.select(words.lengths == 1)
    chars = map(chr, singles.units.tolist())
    return sparse_table(dict(zip(chars, singles.ids.tolist(), strict=True)), ABSENT)


def _affixed_alphabet(vocab: dict[str, int], prefix: str, suffix: str) -> CharRuns:
    size = len(prefix) + 1 + len(suffix)
    singles = {
        word[len(prefix)]: token
        for word, token in vocab.items()
        if len(word) == size and word.startswith(prefix) and word.endswith(suffix)
    }
    return sparse_table(singles, ABSENT)


def _merges(model: Bpe, words: Words) -> Array:
    """Three rows, by rank: the ids of the left part, the right part and the result."""
    if len(model.merges) >= VALUE_MASK:
        raise UnsupportedError(f"a BPE model with {VALUE_MASK:,} merges or more")
    vocab = load_word_map(words.word_map())
    merges = from_vec(resolve_merges(vocab, model.merges, model.prefix)).reshape(-1, 3)
    if len(merges) == len(model.merges):
        return merges.T
    faulty = model.merges[len(merges)]
    parts = faulty.split(" ") if isinstance(faulty, str) else faulty
    if len(parts) != 2:
        raise TokenizerFileError(f"the merge {faulty!r} is not two tokens")
    for token in (*parts, parts[0] + parts[1][len(model.prefix) :]):
        if token not in model.vocab:
            raise TokenizerFileError(
                f"the merge {faulty!r} needs the token {token!r}, which is not in the vocabulary"
            )
    raise UnsupportedError("a merge whose right part lacks the continuing_subword_prefix")


def _merger(merges: Array) -> MergeTable:
    """Most vocabularies number their tokens in the order of their merges, so ids serve as ranks."""
    merged = merges[2]
    if (np.diff(merged, append=VALUE_MASK) > 0).all():
        return _ranked(merges, merged, merged[:0])
    return _ranked(merges, np.arange(len(merged)), merged)


def _ranked(merges: Array, ranks: Array, merged: Array) -> MergeTable:
    table = build_perfect_map(to_vec(merges[0]), to_vec(merges[1]), to_vec(ranks))
    on_huge_pages = replace(table, slots=to_vec(from_vec(table.slots), np.int64))
    return MergeTable(on_huge_pages, to_vec(merged))


def _last_merges(merges: Array, words: Words) -> Array:
    merger = Merger(_ranked(merges, np.arange(merges.shape[1]), merges[2]))
    return from_vec(find_last_merges(merger, to_vec(words.units), to_vec(words.bounds)))
