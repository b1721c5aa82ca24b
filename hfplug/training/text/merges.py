"""From word counts to a vocabulary and merges, numbered as `tokenizers` numbers them."""

from collections.abc import Collection

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.corpus.progress import show_progress
from hfplug.engine.training.word_merger import WordMerger
from hfplug.training.text.counters import Words
from hfplug.training.text.template import Template

MAX_LETTERS = 700_000_000  # a letter makes up to three pairs, which are numbered in 32 bits
_CODE_POINTS = 0x110000
_FIRST, _LAST, _PLACES = 1, 2, 4  # a letter's place in its word, as bits


def check_fits(tokens: Collection[str], vocab_size: int) -> None:
    if vocab_size < len(tokens):
        raise ValueError(
            f"vocab_size is {vocab_size:,}, but the alphabet and the special tokens alone "
            f"take {len(tokens):,}. Ask for at least {len(tokens):,}."
        )


def learn_merges(
    words: Words,
    template: Template,
    vocab_size: int,
    min_frequency: int,
    max_token_length: int | None,
    quiet: bool,
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    if len(words.letters) > MAX_LETTERS:
        raise ValueError(
            f"The distinct words of the text have {len(words.letters):,} letters, and the limit "
            f"is {MAX_LETTERS:,}. Train on a sample."
        )
    vocab = {token: id for id, token in enumerate(dict.fromkeys(template.reserved_tokens()))}
    symbols = _spell(words, template, vocab)
    check_fits(vocab, vocab_size)
    tokens = dict(enumerate(vocab))
    id_limit = min(vocab_size, len(tokens) + len(symbols))
    merger = WordMerger(
        symbols,
        vec[i64](words.bounds),
        vec[i64](words.counts),
        id_limit,
        min(max(min_frequency, 1), 2**62),
        min(max_token_length or 2**62, 2**62),
    )
    del symbols

    prefix = template.model["continuing_subword_prefix"] or ""
    merges = []
    with show_progress("Merging", id_limit - len(tokens), quiet=quiet, unit=" merges") as advance:
        while len(tokens) < id_limit and merger.choose():
            left, right = tokens[merger.left], tokens[merger.right]
            merges.append((left, right))
            joined = left + right.removeprefix(prefix)
            tokens[vocab.setdefault(joined, len(vocab))] = joined
            merger.merge(vocab[joined])
            advance(1)
    return vocab, list(dict.fromkeys(merges))


def _spell(words: Words, template: Template, vocab: dict[str, int]) -> vec[i32]:
    """Add the alphabet to `vocab`, and return the letters of the words as its ids."""
    seen = np.zeros(_CODE_POINTS, np.bool_)
    seen[words.letters] = True
    seen[list(map(ord, template.initial_alphabet()))] = True
    alphabet = np.flatnonzero(seen)
    ids = np.zeros(alphabet[-1] + 1, np.int32)
    ids[alphabet] = [vocab.setdefault(chr(letter), len(vocab)) for letter in alphabet.tolist()]
    symbols = ids[words.letters]
    prefix = template.model["continuing_subword_prefix"] or ""
    suffix = template.model["end_of_word_suffix"] or ""
    if prefix or suffix:
        symbols = _affixed(symbols, words.bounds, prefix, suffix, vocab)
    return vec[i32](symbols)


def _affixed(
    symbols: Int32s, bounds: Int64s, prefix: str, suffix: str, vocab: dict[str, int]
) -> Int32s:
    """Put `prefix` on all but each word's first letter, and `suffix` on its last."""
    marked = symbols * _PLACES
    marked[bounds[:-1]] += _FIRST
    marked[bounds[1:] - 1] += _LAST
    distinct, indices = np.unique(marked, return_inverse=True)
    tokens, ids = list(vocab), []
    for letter, place in (divmod(mark, _PLACES) for mark in distinct.tolist()):
        before, after = "" if place & _FIRST else prefix, suffix if place & _LAST else ""
        ids.append(vocab.setdefault(before + tokens[letter] + after, len(vocab)))
    return np.array(ids, np.int32)[indices]
