"""Offsets and word numbers are put together from cached chunks."""

import random

import pytest
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

import hfplug
from hfplug.engine.aligner import AT_ONCE
from hfplug.engine.cache import LONGEST_CHUNK
from hfplug.engine.encoder import SPAN
from tests import references
from tests.engine import checks
from tests.engine.random_pipelines import charsmap
from tests.engine.test_misses import random_bpe, random_word


def cached_chunks(backend):
    return backend._idle.aligner.encoder.cache.count


def letters_with(unknown):
    vocab = {token: id for id, token in enumerate(["?", "▁", "a", "b", "▁a"])}
    return Tokenizer(models.BPE(vocab, [("▁", "a")], **({"unk_token": "?"} if unknown else {})))


@pytest.mark.parametrize("name", [*references.ONE_OF_EACH_FAMILY, "gemma3"])
def test_a_repeated_word_runs_the_pipeline_once(name):
    backend = checks.native(references.load(name)._core.source)
    checks.assert_same_alignment(
        backend, checks.untrimmed_reference(name), ["one more wörd " * 2 * AT_ONCE]
    )
    assert 3 <= cached_chunks(backend) <= 9


def test_without_a_split_only_added_tokens_end_a_word():
    reference = letters_with(unknown=True)
    reference.normalizer = normalizers.Replace(" ", "▁")
    reference.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    reference.add_tokens(["<x>", AddedToken("<y>", lstrip=True, normalized=False)])
    texts = ["a b<x>a b <y><x> b c a", "<x>b a", "a<x>", "", "b b"]
    assert reference.encode(texts[0]).word_ids[:6] == [0, 0, 0, 1, 2, 2]
    checks.assert_same_alignment(checks.native(reference), reference, texts)


def test_a_dropped_character_moves_the_rest_of_its_piece():
    reference = letters_with(unknown=False)
    assert reference.encode("acbbab").offsets[-1] == (4, 5)
    checks.assert_same_alignment(checks.native(reference), reference, ["acbbab", "bbab"])


def test_a_deletion_at_the_start_moves_the_rest_of_its_document():
    reference = letters_with(unknown=True)
    reference.normalizer = normalizers.Precompiled(charsmap())
    reference.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    reference.add_tokens([AddedToken("<x>", normalized=False)])
    texts = ["a b", "\x01a b <x> a", "a b<x>", "a\n\x01b a", "b<x>\x01a b", "a b"]
    assert reference.encode(texts[1]).offsets[:2] == [(0, 1), (2, 3)]
    checks.assert_same_alignment(checks.native(reference), reference, texts)


@pytest.mark.parametrize("buckets", [1, 64, 1 << 16])
def test_chunks_of_any_length_in_a_cache_of_any_size(buckets):
    rng = random.Random(buckets)
    reference = random_bpe(rng)
    lengths = [1, 3, 9, 40] * (200 if hfplug.COMPILED else 5) + [LONGEST_CHUNK, SPAN]
    words = [random_word(rng, length) for length in lengths]
    texts = [" ".join(rng.sample(words, len(words))) for _ in range(2)]
    checks.assert_same_alignment(checks.native(reference, buckets), reference, texts)
