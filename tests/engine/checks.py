"""Compare the engine with `tokenizers`, by every route that a text can take through it."""

import json
from functools import cache
from itertools import pairwise

import numpy as np

from hfplug.arrays.flat import RowTemplate, Texts
from hfplug.backends.loading import load_tables
from hfplug.backends.native import NativeBackend
from hfplug.spec.source import Source
from tests import references


def native(source, buckets=256):
    """The engine for a Source or a live tokenizer. It raises rather than fall back."""
    source = source if isinstance(source, Source) else Source.from_live(source)
    return NativeBackend(load_tables(source), buckets)


def untrimmed_reference(name):
    """A reference whose post-processor leaves offsets alone. A large one is slow to load again."""
    core = references.load(name)._core
    if '"trim_offsets": true' not in json.dumps(core.backend.post_processor):
        return references.reference(name)
    reference = core.source.reference()
    reference.post_processor = None
    return reference


def code_points():
    """All of them, but for a sample of the planes that are empty or for private use."""
    used = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE1000)]
    # A plane ends in two noncharacters, so the classes change there.
    plane_edges = [plane << 16 | at for plane in range(17) for at in (0, 0xFFFD, 0xFFFE, 0xFFFF)]
    return sorted({*used, *plane_edges, *range(0x34000, 0x110000, 97)})


def as_lists(values, bounds):
    return [values[start:end].tolist() for start, end in pairwise(bounds)]


def encode(backend, texts, row_template=None):
    rows = backend.encode(Texts.from_strings(texts), row_template or RowTemplate())
    return as_lists(rows.ids, rows.bounds)


def parts(backend, text):
    """Divide the text at one safe cut after another, as workers and streams do."""
    data = np.frombuffer(text.encode(), np.uint8)
    cuts = [0]
    while cuts[-1] < len(data):
        cuts.append(backend.next_cut(data, cuts[-1], len(data)))
    return [Texts(data, np.array([a, b]), a > 0, b < len(data)) for a, b in pairwise(cuts)]


def encode_in_parts(backend, text):
    return [id for part in parts(backend, text) for id in backend.encode(part).ids.tolist()]


def assert_same_ids(backend, reference, texts):
    expected = [row.ids for row in reference.encode_batch_fast(texts, add_special_tokens=False)]
    for _ in ("first pass", "from the cache"):
        for text, ids, right in zip(texts, encode(backend, texts), expected, strict=True):
            assert ids == right, ascii(text[:300])
    assert backend.count(Texts.from_strings(texts)).tolist() == list(map(len, expected))
    return expected


def assert_same_alignment(backend, reference, texts):
    """`reference` must not trim offsets: that is left to the caller of `align`."""
    expected = reference.encode_batch(texts, add_special_tokens=False)
    aligned, from_the_cache = (backend.align(Texts.from_strings(texts)) for _ in range(2))
    _assert_aligned_as(aligned, expected, reference, texts)
    assert from_the_cache.spellings == aligned.spellings
    assert np.array_equal(from_the_cache.rows.bounds, aligned.rows.bounds)
    assert np.array_equal(_columns(from_the_cache), _columns(aligned))


def _columns(aligned):
    return aligned.rows.ids, aligned.starts, aligned.ends, aligned.words


def _assert_aligned_as(aligned, expected, reference, texts):
    bounds = aligned.rows.bounds.tolist()
    rows = zip(*(as_lists(column, bounds) for column in _columns(aligned)), strict=True)
    spell = cache(reference.model.id_to_token)
    for row, (ids, starts, ends, words) in enumerate(rows):
        text, right, first = ascii(texts[row][:300]), expected[row], bounds[row]
        assert ids == right.ids, text
        assert words == right.word_ids, text
        assert list(zip(starts, ends, strict=True)) == right.offsets, text
        tokens = [aligned.spellings.get(first + at) or spell(id) for at, id in enumerate(ids)]
        assert tokens == right.tokens, text
