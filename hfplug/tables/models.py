"""The engine's tables for WordPiece, WordLevel and Unigram."""

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.models.base import MISSING
from hfplug.engine.tables import UnigramTable, WordLevelTable, WordPieceTable
from hfplug.errors import UnsupportedError
from hfplug.spec.byte_tokens import BYTE_TOKENS
from hfplug.spec.pipeline import Unigram, WordLevel, WordPiece
from hfplug.tables.charsets import Array, code_points
from hfplug.tables.words import Words

UNKNOWN_PENALTY = 10.0
LARGEST_SCORE = 1e290


def words_of(vocab: dict[str, int]) -> Words:
    return Words.of(vocab, vocab.values())


def fallback_ids(vocab: dict[str, int], enabled: bool) -> Array:
    """The id of <0xXX> for each byte, or ABSENT."""
    ids = [vocab.get(token, ABSENT) if enabled else ABSENT for token in BYTE_TOKENS]
    return np.array(ids, np.int32)


def build_wordpiece(model: WordPiece) -> WordPieceTable:
    trie, prefix = words_of(model.vocab).trie(), to_vec(code_points(model.prefix))
    unknown = model.vocab.get(model.unknown, MISSING)
    return WordPieceTable(trie, prefix, unknown, min(model.longest_word, 2**62))


def build_wordlevel(model: WordLevel) -> WordLevelTable:
    return WordLevelTable(words_of(model.vocab).word_map(), model.vocab.get(model.unknown, MISSING))


def build_unigram(model: Unigram) -> UnigramTable:
    scores = np.array([min(model.scores, default=0.0) - UNKNOWN_PENALTY, *model.scores])
    if np.abs(scores).max() > LARGEST_SCORE:
        raise UnsupportedError("Unigram scores so large that their sum may overflow")
    unknown = MISSING if model.unknown_id is None else model.unknown_id
    fallback = to_vec(fallback_ids(model.vocab, model.byte_fallback))
    return UnigramTable(words_of(model.vocab).trie(), to_vec(scores, np.float64), unknown, fallback)
