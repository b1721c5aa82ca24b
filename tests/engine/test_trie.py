"""The double array against a plain dict."""

from hypothesis import given
from hypothesis import strategies as st

from hfplug.arrays.vecs import to_vec
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.tables.charsets import code_points
from hfplug.tables.words import Words

# Some lie a power of two apart, and so wrap round into one cell of a small array.
TEXT = st.text("\x00\x01abcdefgh\u00a1\u00e1\u0161\u0461", max_size=6)


@given(st.lists(TEXT, max_size=40), st.lists(TEXT, max_size=10))
def test_it_finds_the_longest_word(words, others):
    values = {word: value for value, word in enumerate(words) if word}
    trie = Trie(Words.of(words, range(len(words))).trie())
    for text in (word + other for word in ["", *words] for other in ["", *others]):
        size = max((len(word) for word in values if text.startswith(word)), default=0)
        expected = values.get(text[:size], ABSENT), size
        assert trie.longest(ROOT, to_vec(code_points(text)), 0, len(text)) == expected
