"""Pieces far longer than a merge window, a span of cuts or a block of text."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

import hfplug
from hfplug.engine.models.merger import WINDOW
from tests.engine import checks


@given(st.integers(0, 2**32), st.integers(1, 60), st.booleans())
def test_windows_agree_with_one_long_merge(seed, size, shuffled):
    rng = random.Random(seed)
    words, merges = ["a", "b"], []
    for _ in range(size):
        left, right = rng.choice(words), rng.choice(words)
        if len(left + right) < 2 * WINDOW:
            merges.append((left, right))
            words += [left + right] if left + right not in words else []
    if shuffled:
        rng.shuffle(merges)
    reference = Tokenizer(models.BPE({word: id for id, word in enumerate(words)}, merges))
    length = (12 if hfplug.COMPILED else 3) * WINDOW
    texts = ["".join(rng.choices(words, k=length))[:length], "a" * length]
    checks.assert_same_ids(checks.native(reference), reference, texts)


@pytest.mark.parametrize("extra", [0, 1])
def test_the_last_character_may_decide_the_first_token(extra):
    chars = [chr(0x4E00 + index) for index in range(3 * WINDOW + extra)]
    merges = list(zip(chars, chars[1:], strict=False))[::-1]
    words = chars + [left + right for left, right in merges]
    reference = Tokenizer(models.BPE({word: id for id, word in enumerate(words)}, merges))
    [ids] = checks.assert_same_ids(checks.native(reference), reference, ["".join(chars)])
    assert len(words[ids[0]]) == 2 - extra
