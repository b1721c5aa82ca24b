"""The cache grows, evicts and empties its arena, and the ids stay right."""

import random

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import hfplug
from hfplug.arrays.vecs import from_vec
from hfplug.engine.cache import BUCKET, FIRST_BUCKETS, MOST_BUCKETS
from hfplug.engine.chunks import ID_MASK
from tests.engine import checks
from tests.engine.test_misses import random_bpe, random_word, split_at_spaces


def cache_of(backend):
    return backend._idle.encoder.cache


@pytest.mark.parametrize("most_buckets", [1, 16, 4 * FIRST_BUCKETS])
def test_it_grows_with_the_variety_up_to_its_bound(most_buckets):
    rng = random.Random(most_buckets)
    reference = random_bpe(rng)
    backend = checks.native(reference, most_buckets)
    checks.assert_same_ids(backend, reference, ["abc cab " * 2000])
    assert cache_of(backend).buckets == min(FIRST_BUCKETS, most_buckets)
    count = 30_000 if hfplug.COMPILED and most_buckets > 16 else 300
    words = [random_word(rng, rng.choice([3, 7, 8, 9, 15, 16, 30])) for _ in range(count)]
    texts = [" ".join(rng.choices(words, k=count // 10)) for _ in range(20)]
    checks.assert_same_ids(backend, reference, texts)
    assert cache_of(backend).buckets == most_buckets or not hfplug.COMPILED
    assert cache_of(backend).arena.numbers.size <= max(cache_of(backend).arena.capacity, 64)


def test_the_stated_bound_holds_even_while_the_arena_grows():
    table = 8 * BUCKET * MOST_BUCKETS
    assert table + table // 4 + table // 8 < 256e6


def test_it_grows_in_place_and_forgets_nothing():
    rng = random.Random(0)
    reference = random_bpe(rng)
    backend = checks.native(reference, MOST_BUCKETS)
    texts = [" ".join(random_word(rng, rng.choice([3, 9, 30])) for _ in range(300))]
    checks.assert_same_ids(backend, reference, texts)
    cache, addresses = cache_of(backend), []
    used = cache.used
    for size in (2 << 20, 4 << 20):
        backend.reserve_cache(size)
        addresses.append(from_vec(cache.slots).ctypes.data)
        checks.assert_same_ids(backend, reference, texts)
        assert (8 * BUCKET * cache.buckets, cache.used) == (size, used)
    assert addresses[0] == addresses[1]


def test_the_arena_only_doubles():
    reference = split_at_spaces(models.BPE({"a": 0, "b": 1}, []))
    backend = checks.native(reference, FIRST_BUCKETS)
    words = ["a" * 300 + f"{n:b}".translate({48: "a", 49: "b"}) for n in range(99)]
    checks.assert_same_ids(backend, reference, [" ".join(words)])
    assert len(cache_of(backend).arena.numbers.items) <= cache_of(backend).arena.capacity


def test_chunks_that_differ_only_in_trailing_nulls():
    words = ["a" + "\0" * size for size in range(20)]
    reference = split_at_spaces(models.WordLevel({w: n for n, w in enumerate(words)}, "a"))
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words * 2), *words])


def test_ids_too_large_for_a_slot():
    vocab = {"a": ID_MASK, "b": ID_MASK + 1, "c": 0}
    reference = split_at_spaces(models.BPE(vocab, []))
    checks.assert_same_ids(checks.native(reference), reference, ["a b ab ca cb aaa"] * 2)


@pytest.mark.parametrize("word", ["ab", "abcabcabc", "abc" * 9])
def test_a_first_chunk_is_kept_apart_from_the_same_text_later(word):
    reference = Tokenizer(models.WordLevel({"_": 0, f" {word}": 1, "?": 2}, "?"))
    reference.normalizer = normalizers.Prepend("_")
    reference.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    texts = [f" {word} {word}", f" {word}", f"x {word} {word}"] * 2
    checks.assert_same_ids(checks.native(reference), reference, texts)
