"""The engine's tables for WordPiece, WordLevel and Unigram."""

import numpy as np

from hfplug.engine.ints import Table
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.models.base import MISSING
from hfplug.errors import UnsupportedError
from hfplug.spec.pipeline import Unigram, WordLevel, WordPiece
from hfplug.tables.charsets import Array, code_points
from hfplug.tables.unicode import BYTE_TOKENS
from hfplug.tables.words import Words

UNKNOWN_PENALTY = 10.0
LARGEST_SCORE = 1e290


def words_of(vocab: dict[str, int]) -> Words:
    return Words.of(vocab, vocab.values())


def fallback_ids(vocab: dict[str, int], enabled: bool) -> Array:
    """The id of <0xXX> for each byte, or ABSENT."""
    ids = [vocab.get(token, ABSENT) if enabled else ABSENT for token in BYTE_TOKENS]
    return np.array(ids, np.int32)


def build_wordpiece(model: WordPiece) -> Table:
    return {
        "kind": "WordPiece",
        "trie": words_of(model.vocab).trie(),
        "prefix": code_points(model.prefix),
        "unknown": model.vocab.get(model.unknown, MISSING),
        "longest_word": min(model.longest_word, 2**62),
    }


def build_wordlevel(model: WordLevel) -> Table:
    return {
        "kind": "WordLevel",
        "words": words_of(model.vocab).word_map(),
        "unknown": model.vocab.get(model.unknown, MISSING),
    }


def build_unigram(model: Unigram) -> Table:
    scores = np.array([min(model.scores, default=0.0) - UNKNOWN_PENALTY, *model.scores])
    if np.abs(scores).max() > LARGEST_SCORE:
        raise UnsupportedError("Unigram scores so large that their sum may overflow")
    return {
        "kind": "Unigram",
        "trie": words_of(model.vocab).trie(),
        "scores": scores,
        "unknown": MISSING if model.unknown_id is None else model.unknown_id,
        "fallback": fallback_ids(model.vocab, model.byte_fallback),
    }
