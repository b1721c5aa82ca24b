"""Misses are encoded together, and their ids land in the right places."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import hfplug
from hfplug.arrays.flat import RowTemplate, Texts
from hfplug.engine.chunks import CHUNKS
from hfplug.engine.encoder import MOST_WAITING_ROWS
from hfplug.engine.models.lanes import LONGEST_LANE
from hfplug.engine.models.lattice import STARTS
from hfplug.engine.output import BLOCK, BLOCK_ROOM
from hfplug.engine.pipeline import LAST_BIT
from hfplug.errors import UnsupportedError
from tests import references
from tests.engine import checks

LETTERS = "abcж字"


def random_bpe(rng, size=60):
    words, merges = list(LETTERS), []
    for _ in range(size):
        left, right = rng.choices(words, k=2)
        merges.append((left, right))
        words += [left + right] if left + right not in words else []
    return split_at_spaces(models.BPE({word: id for id, word in enumerate(words)}, merges))


def random_unigram(rng):
    words = {random_word(rng, rng.randint(1, 4)) for _ in range(60)}
    scores = [(word, -rng.randint(1, 9) / 3) for word in sorted(words)]  # thirds, for near ties
    return split_at_spaces(models.Unigram([("<unk>", 0.0), *scores], 0, False))


def split_at_spaces(model):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def random_word(rng, length):
    return "".join(rng.choices(LETTERS, k=length))


@pytest.mark.parametrize("seed", range(10 if hfplug.COMPILED else 1))
def test_pieces_of_every_length_merge_side_by_side(seed):
    rng = random.Random(seed)
    reference = random_bpe(rng)
    words = [random_word(rng, length) for length in range(1, LONGEST_LANE + 4)]
    words += [word + "?" + word for word in words[:20]]  # an unknown character
    rng.shuffle(words)
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words)])


@pytest.mark.parametrize("seed", range(10 if hfplug.COMPILED else 1))
def test_unigram_paths_cross_the_blocks_of_the_lattice(seed):
    rng = random.Random(seed)
    reference = random_unigram(rng)
    words = [random_word(rng, rng.choice([1, 5, 50, STARTS + 1])) for _ in range(12)]
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words), *words])


@pytest.mark.parametrize("make", [random_bpe, random_unigram])
def test_more_misses_than_can_wait(make):
    rng = random.Random(0)
    reference = make(rng)
    words = [
        random_word(rng, rng.randint(4, 7)) for _ in range(CHUNKS // 2 if hfplug.COMPILED else 300)
    ]
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words + words[::3])])


def test_long_misses_that_differ_only_in_the_middle():
    reference = random_bpe(random.Random(0))
    words = [f"abcabcabc{letter * size}cbacbacba" for letter in "abcab" for size in (1, 9, 600)]
    checks.assert_same_ids(checks.native(reference), reference, [" ".join(words)])


@given(st.integers(0, 2**32), st.sampled_from([None, 0, 1, 7, 100]))
def test_rows_get_special_tokens_and_limits_around_misses(seed, limit):
    rng = random.Random(seed)
    reference = random_bpe(rng, 20)
    words = [random_word(rng, rng.randint(1, 12)) for _ in range(30)]
    texts = [" ".join(rng.choices(words, k=rng.choice([0, 1, 3, 150]))) for _ in range(5)]
    expected = [[901, 902, *row.ids[:limit], 903] for row in reference.encode_batch(texts)]
    row_template = RowTemplate((901, 902), (903,), limit)
    assert checks.encode(checks.native(reference), texts, row_template) == expected


def test_more_rows_and_ids_than_can_wait():
    reference = random_bpe(random.Random(0), 0)
    texts = ["", "a"] * (MOST_WAITING_ROWS // 2 + 1) + [" abc" * (BLOCK + 1)]
    expected = [[9, *row.ids] for row in reference.encode_batch(texts)]
    assert checks.encode(checks.native(reference), texts, RowTemplate((9,))) == expected


@pytest.mark.skipif(not hfplug.COMPILED, reason="too slow when interpreted")
@pytest.mark.parametrize("ids", [BLOCK - 1, BLOCK, BLOCK_ROOM - 1, BLOCK_ROOM, 65_544, 131_088])
def test_one_miss_may_have_more_ids_than_any_buffer(ids):
    reference = references.reference("gpt2")
    text = "aaaa" * (ids - 1) + "b"
    [expected] = checks.assert_same_ids(checks.native(reference), reference, [text])
    assert len(expected) == ids


def test_an_interrupted_call_leaves_nothing_behind():
    def interrupt(block, count):
        raise KeyboardInterrupt

    reference = random_bpe(random.Random(0))
    backend = checks.native(reference)
    engine = backend._idle
    with pytest.raises(KeyboardInterrupt):
        backend._run(Texts.from_strings(["abc ccc", "жa abc"]), RowTemplate(), interrupt)
    checks.assert_same_ids(backend, reference, ["ccc abc", "жa"])
    assert backend._idle is not engine


def test_a_failed_batch_leaves_nothing_behind():
    reference = split_at_spaces(models.WordLevel({"a": 0, "b": 1}, "<unk>"))
    backend = checks.native(reference)
    with pytest.raises(ValueError, match="unknown token"):
        checks.encode(backend, ["a b", "b c a", "a"])
    checks.assert_same_ids(backend, reference, ["b a", "a b"])


def test_more_steps_than_bits_to_skip_them_by():
    chars = [chr(ord("A") + index) for index in range(LAST_BIT + 5)]
    reference = Tokenizer(models.BPE({char: id for id, char in enumerate(chars)}, []))
    chain = map(normalizers.Replace, chars, chars[1:])
    reference.normalizer = normalizers.Sequence(list(chain))
    ids = checks.assert_same_ids(checks.native(reference), reference, chars)
    assert ids == [[len(chars) - 1]] * len(chars)


def test_scores_whose_sum_may_overflow_are_left_to_tokenizers():
    reference = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1e308)], 0, False))
    with pytest.raises(UnsupportedError, match="overflow"):
        checks.native(reference)
