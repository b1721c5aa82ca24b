"""Call a plugged tokenizer and its original, and require the same outcome."""

import copy
from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

import hfplug
from hfplug.integrations.transformers.internals import IS_VERSION_4
from tests import references

NAMES = ("gpt2", "roberta", "bert", "t5", "smollm2")

# Accents, CJK, emoji, added tokens, and characters that a normalizer expands or deletes.
PIECES = [
    *("the", " quick", "Brown", " tokenization", "don't", "42", ".", "-------", " ", "  ", "\n"),
    *(
        "\r\n",
        "\t",
        "café",
        "e\u0301",
        " naïve",
        "İ",
        "ß",
        "日本語",
        "한국어",
        "😀",
        "👩‍👩‍👧",
        "ﬁ",
        "½",
    ),
    *(
        "㍿",
        "\u200b",
        "\x00",
        "\xad",
        "\xa0",
        "\u3000",
        "<|endoftext|>",
        "</s>",
        " <mask>",
        "[SEP]",
    ),
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
words = st.lists(st.lists(st.sampled_from(PIECES), max_size=2).map("".join), max_size=6)
flags = st.booleans()
OPTIONS = {
    "add_special_tokens": flags,
    "padding": st.sampled_from([False, True, "longest", "max_length"]),
    "truncation": st.sampled_from([None, False, True, True, "only_first", "only_second"]),
    "stride": st.integers(0, 3),
    "pad_to_multiple_of": st.sampled_from([None, 1, 4]),
    "padding_side": st.sampled_from([None, "left", "right"]),
    "return_token_type_ids": st.sampled_from([None, True, False]),
    "return_attention_mask": st.sampled_from([None, True, False]),
    "return_overflowing_tokens": flags,
    "return_special_tokens_mask": flags,
    "return_offsets_mapping": flags,
    "return_length": flags,
    "split_special_tokens": flags,
}
options = st.fixed_dictionaries({"max_length": st.integers(0, 24)}, optional=OPTIONS)

ATTRIBUTES = ("ids", "tokens", "offsets", "word_ids", "sequence_ids")
REALIZED = (*ATTRIBUTES, "type_ids", "attention_mask", "special_tokens_mask", "n_sequences")


@cache
def pair_of(name):
    """An original that can pad, and its plugged copy. Tests put back what they change."""
    original = copy.copy(references.auto_tokenizer(name))
    original._special_tokens_map = dict(original._special_tokens_map)
    original._tokenizer = hfplug.Tokenizer.from_hf(original)._core.reference
    original.pad_token = original.pad_token or original.eos_token
    if IS_VERSION_4:
        original.add_prefix_space = True  # this only lets GPT-2 and RoBERTa take words
    return original, hfplug.plug(original)


def expect(call):
    """What `call` returns, or else the type that hfplug must raise."""
    try:
        return call()
    except Exception as error:
        return type(error)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return ValueError


def assert_same_call(original, plugged, *args, **kwargs):
    expected = expect(lambda: original(*args, **kwargs))
    if isinstance(expected, type):
        with pytest.raises(expected) as raised:
            plugged(*args, **kwargs)
        assert raised.type is expected or raised.type.__name__ == "StrideError"
        return
    actual = plugged(*args, **kwargs)
    assert type(actual) is type(expected)
    assert list(actual) == list(expected)
    for key in expected:
        assert_same_value(actual[key], expected[key])
    assert actual.n_sequences == expected.n_sequences
    for ours, theirs in zip(actual.encodings, expected.encodings, strict=True):
        assert type(ours).__name__ == "LazyEncoding"  # the native path ran
        for name in (*ATTRIBUTES, "n_sequences", *REALIZED):
            assert getattr(ours, name) == getattr(theirs, name), name
    first, expected_first = actual.encodings[0], expected.encodings[0]
    for ours, theirs in zip(first.overflowing, expected_first.overflowing, strict=True):
        for name in REALIZED:
            assert getattr(ours, name) == getattr(theirs, name), name


def assert_same_value(actual, expected):
    if isinstance(expected, list):
        assert isinstance(actual, list)
        assert actual == expected
        assert list(map(type, actual)) == list(map(type, expected))
        return
    assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    assert actual.shape == expected.shape
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.array_equal(ours, theirs)
