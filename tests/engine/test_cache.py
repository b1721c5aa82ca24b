"""The cache grows and evicts, and the ids stay right."""

import random

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import hfplug
from hfplug.arrays.vecs import from_vec
from hfplug.engine.cache import BUCKET_BYTES, ENTRY, FIRST_BUCKETS, MOST_BUCKETS, STEP, VALUE
from hfplug.engine.chunks import ID_MASK
from hfplug.engine.lookup.pair_map import KEY_LIMIT
from hfplug.engine.models.lanes import LONGEST_LANE
from tests import references
from tests.engine import checks
from tests.engine.test_misses import LETTERS, random_bpe, random_word, split_at_spaces


def cache_of(backend):
    return backend._idle.encoder.cache


@pytest.mark.parametrize("most_buckets", [1, 16, 2 * FIRST_BUCKETS])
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
    cache = cache_of(backend)
    taken = sum(from_vec(part).nbytes for part in (cache.entries, cache.index, cache.spilled.items))
    assert taken < (BUCKET_BYTES + 8) * most_buckets + 20 * STEP


def test_the_stated_bound():
    assert (BUCKET_BYTES + 8) * MOST_BUCKETS == 160 << 20


def test_it_grows_in_place_and_forgets_nothing():
    rng = random.Random(0)
    reference = random_bpe(rng)
    backend = checks.native(reference, MOST_BUCKETS)
    texts = [" ".join(random_word(rng, rng.choice([3, 9, 30])) for _ in range(300))]
    checks.assert_same_ids(backend, reference, texts)
    cache = cache_of(backend)
    before = cache.count, from_vec(cache.entries).ctypes.data
    for size in (1 << 18, 1 << 20):
        backend.reserve_cache(size)
        checks.assert_same_ids(backend, reference, texts)
        assert BUCKET_BYTES * cache.buckets == size
        assert (cache.count, from_vec(cache.entries).ctypes.data) == before


def a_token_for_each_letter(longest_word=100):
    vocab = {letter: id for id, letter in enumerate(LETTERS + "?")}
    options = {"continuing_subword_prefix": "", "max_input_chars_per_word": longest_word}
    return split_at_spaces(models.WordPiece(vocab, unk_token="?", **options))


@pytest.mark.parametrize("longest_word", [1, 100], ids=["entries", "spilled ids"])
def test_an_eviction_keeps_the_oldest_chunks(longest_word):
    rng = random.Random(0)
    reference = a_token_for_each_letter(longest_word)
    backend = checks.native(reference, 256)
    old = ["abc cab abcabc"]
    checks.assert_same_ids(backend, reference, old)
    cache, counts = cache_of(backend), []
    for _ in range(30):
        texts = [" ".join(random_word(rng, rng.choice([7, 20])) for _ in range(9))]
        checks.assert_same_ids(backend, reference, texts * 2)
        counts.append(cache.count)
        checks.assert_same_ids(backend, reference, old)
        assert cache.count == counts[-1]
    assert counts != sorted(counts)


@pytest.mark.skipif(not hfplug.COMPILED, reason="uncompiled, only a few seeds are made")
@pytest.mark.parametrize("name", references.ONE_OF_EACH_FAMILY)
def test_common_words_are_never_missed(name):
    backend = checks.native(references.load(name)._core.source, MOST_BUCKETS)
    checks.assert_same_ids(backend, references.reference(name), ["It"])
    count = cache_of(backend).count
    checks.assert_same_ids(backend, references.reference(name), ["It was the People of that time"])
    assert cache_of(backend).count == count


def test_the_seeds_outlive_an_eviction():
    rng = random.Random(0)
    reference = a_token_for_each_letter()
    backend = checks.native(reference, 64)
    cache = cache_of(backend)
    seeds = from_vec(cache.entries)[: cache.end].tolist()
    assert cache.count > 0
    words = [random_word(rng, 3) + random_word(rng, 7) for _ in range(200)]
    checks.assert_same_ids(backend, reference, [" ".join([*words, *LETTERS])])
    assert from_vec(cache.entries)[: cache.end].tolist() == seeds


def test_long_chunks_are_compared_whole():
    reference = a_token_for_each_letter()
    backend = checks.native(reference)
    texts = ["a" * 30]
    checks.assert_same_ids(backend, reference, texts)
    cache = cache_of(backend)
    entry = cache.end - ENTRY - 3
    cache.entries[entry + VALUE] = cache.entries[entry + ENTRY + 1] = 0  # another text, same hash
    checks.assert_same_ids(backend, reference, texts)


def test_chunks_that_differ_only_in_trailing_nulls():
    words = ["a" + "\0" * size for size in range(20)]
    reference = split_at_spaces(models.WordLevel({w: n for n, w in enumerate(words)}, "a"))
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words * 2), *words])


def test_ids_too_large_for_a_slot():
    vocab = {"a": ID_MASK, "b": ID_MASK + 1, "c": 0}
    reference = split_at_spaces(models.BPE(vocab, []))
    checks.assert_same_ids(checks.native(reference), reference, ["a b ab ca cb aaa"] * 2)


@pytest.mark.parametrize("step", [1, -1], ids=["ids as ranks", "ranks of their own"])
def test_merges_of_the_largest_ids(step):
    tokens = ["a", "b", "c", "ab", "abc", "cab"][::step]
    vocab = {token: id for id, token in enumerate(tokens, KEY_LIMIT - len(tokens) - (step > 0))}
    reference = split_at_spaces(models.BPE(vocab, [("a", "b"), ("ab", "c"), ("c", "ab")]))
    backend, texts = checks.native(reference), ["abc cab ba " + "cabc" * LONGEST_LANE]
    checks.assert_same_ids(backend, reference, texts)
    checks.assert_same_alignment(backend, reference, texts)


@pytest.mark.parametrize("word", ["ab", "abcabcabc", "abc" * 9])
def test_a_first_chunk_is_kept_apart_from_the_same_text_later(word):
    reference = Tokenizer(models.WordLevel({"_": 0, f" {word}": 1, "?": 2}, "?"))
    reference.normalizer = normalizers.Prepend("_")
    reference.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    texts = [f" {word} {word}", f" {word}", f"x {word} {word}"] * 2
    checks.assert_same_ids(checks.native(reference), reference, texts)
