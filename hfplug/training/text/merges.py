"""From word counts to a vocabulary and merges, numbered as `tokenizers` numbers them."""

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


class VocabularyBuilder:
    """Tokens in the order of their ids."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = list(dict.fromkeys(tokens))
        self.ids = {token: at for at, token in enumerate(self.tokens)}

    def add(self, token: str) -> int:
        if token not in self.ids:
            self.ids[token] = len(self.tokens)
            self.tokens.append(token)
        return self.ids[token]

    def check_fits(self, vocab_size: int) -> None:
        if vocab_size < len(self.tokens):
            raise ValueError(
                f"vocab_size is {vocab_size:,}, but the alphabet and the special tokens alone "
                f"take {len(self.tokens):,}. Ask for at least {len(self.tokens):,}."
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
    vocabulary = VocabularyBuilder(template.reserved_tokens())
    symbols = _spell(words, template, vocabulary)
    vocabulary.check_fits(vocab_size)
    tokens = vocabulary.tokens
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
            merger.merge(vocabulary.add(left + right.removeprefix(prefix)))
            advance(1)
    return vocabulary.ids, list(dict.fromkeys(merges))


def _spell(words: Words, template: Template, vocabulary: VocabularyBuilder) -> vec[i32]:
    """Add the alphabet to `vocabulary`, and return the letters of the words as its ids."""
    seen = np.zeros(_CODE_POINTS, np.bool_)
    seen[words.letters] = True
    seen[list(map(ord, template.initial_alphabet()))] = True
    alphabet = np.flatnonzero(seen)
    ids = np.zeros(alphabet[-1] + 1, np.int32)
    ids[alphabet] = [vocabulary.add(chr(letter)) for letter in alphabet.tolist()]
    symbols = ids[words.letters]
    prefix = template.model["continuing_subword_prefix"] or ""
    suffix = template.model["end_of_word_suffix"] or ""
    if prefix or suffix:
        symbols = _affixed(symbols, words.bounds, prefix, suffix, vocabulary)
    return vec[i32](symbols)


def _affixed(
    symbols: Int32s, bounds: Int64s, prefix: str, suffix: str, vocabulary: VocabularyBuilder
) -> Int32s:
    """Put `prefix` on all but each word's first letter, and `suffix` on its last."""
    marked = symbols * _PLACES
    marked[bounds[:-1]] += _FIRST
    marked[bounds[1:] - 1] += _LAST
    distinct, indices = np.unique(marked, return_inverse=True)
    ids = []
    for letter, place in (divmod(mark, _PLACES) for mark in distinct.tolist()):
        before, after = "" if place & _FIRST else prefix, suffix if place & _LAST else ""
        ids.append(vocabulary.add(before + vocabulary.tokens[letter] + after))
    return np.array(ids, np.int32)[indices]
