"""Every form of the call gives what the unplugged tokenizer gives."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import processors

import hfplug
from hfplug.integrations.transformers.hook import hook_of
from tests import references
from tests.integrations.transformers.comparing import (
    NAMES,
    assert_same_call,
    options,
    pair_of,
    texts,
    words,
)

QUESTION = "Who  wrote it?"
CONTEXT = " The café in 東京 was opened by Zoë in 1999, and it is still there."


@st.composite
def calls(draw):
    kwargs = draw(options) if draw(st.integers(0, 7)) else {}
    kwargs["is_split_into_words"] = in_words = draw(st.integers(0, 3)) == 3
    kwargs["return_tensors"] = draw(st.sampled_from([None, None, None, "np"]))
    size = draw(st.integers(0, 3))
    sample = words if in_words else texts
    inputs = st.lists(sample, min_size=size, max_size=size) if size else sample
    keys = [["text"], ["text", "text_pair"], ["text", "text_pair"], ["text", "text_target"]]
    return kwargs | {key: draw(inputs) for key in draw(st.sampled_from(keys))}


@pytest.mark.parametrize("model", NAMES)
@given(calls(), st.sampled_from(["right", "left"]))
def test_any_call(model, kwargs, side):
    original, plugged = pair_of(model)
    original.truncation_side = plugged.truncation_side = side
    try:
        assert_same_call(original, plugged, **kwargs)
    finally:
        original.truncation_side = plugged.truncation_side = "right"


def template(single, pair):
    specials = [{"id": "X", "ids": [7, 8], "tokens": ["x", "y"]}, ("Z", 9)]
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=specials)


PROCESSORS = {
    "none": None,
    "bert": processors.BertProcessing(("S", 5), ("C", 6)),
    "roberta": processors.RobertaProcessing(("S", 5), ("C", 6), add_prefix_space=True),
    "trimming": processors.ByteLevel(trim_offsets=True),
    "pair first": template("$A:1 X:2", "Z $B:3 X $A:1 Z:2"),
    "sequence": processors.Sequence(
        [processors.ByteLevel(trim_offsets=True), template("X $A", "X $A X:1 $B:1")]
    ),
}


@pytest.mark.parametrize("processor", PROCESSORS)
def test_every_kind_of_post_processor(processor):
    pair = pair_of("gpt2")
    before = pair[0].backend_tokenizer.post_processor
    try:
        for tokenizer in pair:
            tokenizer.backend_tokenizer.post_processor = PROCESSORS[processor]
        for second, special, overflow, length in itertools.product(
            [None, [QUESTION, "a"]], [True, False], [True, False], [4, 11]
        ):
            assert_same_call(
                *pair,
                [CONTEXT, " a "],
                second,
                add_special_tokens=special,
                truncation=True,
                max_length=length,
                padding=length == 11,
                return_overflowing_tokens=overflow,
                return_token_type_ids=True,
            )
    finally:
        for tokenizer in pair:
            tokenizer.backend_tokenizer.post_processor = before


@pytest.mark.parametrize("model", NAMES)
def test_offsets_of_hard_texts(model, hard_texts):
    batch = [text[:300] for text in hard_texts]
    assert_same_call(*pair_of(model), batch, return_offsets_mapping=True)


@pytest.mark.parametrize("lengths", [(30, 20), (20, 30), (20, 20)])
def test_odd_slot_goes_to_the_longer_text_though_both_stop_early(lengths):
    first, second = ("a " * length for length in lengths)
    assert_same_call(*pair_of("bert"), first, second, truncation=True, max_length=8)


def test_words_are_refused_where_the_class_refuses_them():
    original = references.auto_tokenizer("gpt2")
    assert_same_call(original, hfplug.plug(original), ["a", "b"], is_split_into_words=True)


def test_published_pair():
    tokenizer = hfplug.plug(references.auto_tokenizer("google-bert/bert-base-cased"))
    result = tokenizer(
        "The company HuggingFace is based in New York City",
        "Apples are especially bad for your health",
    )
    first = [101, 1109, 1419, 20164, 10932, 2271, 7954, 1110, 1359, 1107, 1203, 1365, 1392, 102]
    assert result["input_ids"] == [*first, 7302, 1116, 1132, 2108, 2213, 1111, 1240, 2332, 102]
    assert result["token_type_ids"] == [0] * 14 + [1] * 9


@pytest.mark.parametrize("model", ["bert", "roberta"])
def test_lookups_between_characters_words_and_tokens(model):
    theirs, ours = (
        tokenizer(QUESTION, CONTEXT, padding="max_length", max_length=40, padding_side="left")
        for tokenizer in pair_of(model)
    )
    for at, sequence in itertools.product(range(45), [0, 1]):
        for name in ("char_to_token", "char_to_word", "word_to_tokens"):
            assert getattr(ours, name)(0, at, sequence) == getattr(theirs, name)(0, at, sequence)
        for name in ("token_to_chars", "token_to_word", "token_to_sequence"):
            assert getattr(ours, name)(at) == getattr(theirs, name)(at)
    assert ours.word_to_chars(0, 1, 1) == theirs.word_to_chars(0, 1, 1)
    for result in (ours, theirs):
        result[0].truncate(30)
    assert (len(ours[0]), ours.tokens()) == (len(theirs[0]), theirs.tokens())


def test_nothing_is_aligned_until_asked_for(monkeypatch):
    _, plugged = pair_of("bert")
    backend = type(hook_of(plugged).core(False).backend)
    aligned = []
    align = backend.align
    monkeypatch.setattr(backend, "align", lambda *args: aligned.append(1) or align(*args))
    batch = [QUESTION, CONTEXT]
    result = plugged(batch, padding=True)
    batch.clear()
    assert not aligned
    assert result.word_ids(0)[:3] == [None, 0, 1]
    assert result.tokens(1)[2] == "cafe"
    assert len(aligned) == 1


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((5,), {}),
        (([],), {}),
        ((["a", None],), {}),
        ((np.array(["a"]),), {}),
        (("\ud800",), {}),
        ((["a"], "b"), {}),
        ((["a"], ["b", "c"]), {}),
        (("a", ["b"]), {}),
        (("a", 0), {}),
        (("a", ""), {}),
        ((["a"], [""]), {}),
        (([("a", "b"), ["c", "d"]],), {}),
        (([["a", "b", "c"]],), {}),
        (([(["a"], ["b", "c"])],), {"is_split_into_words": True}),
        (([["a"], "bc"],), {"is_split_into_words": True}),
        (("a",), {"is_split_into_words": True}),
        (("a",), {"add_special_tokens": 1}),
        (("a",), {"padding": "most"}),
        (("a",), {"padding": True, "padding_side": "up"}),
        (("a",), {"max_length": -1}),
        (("a",), {"max_length": 4.0}),
        (("a b c d",), {"max_length": np.int64(4)}),
        (("a",), {"max_length": 8, "stride": 7}),
        (("a b c d",), {"max_length": 4, "stride": 2}),
        (("a",), {"return_tensors": "tf"}),
        ((["a", "a b"],), {"return_tensors": "np"}),
        (("",), {"return_tensors": "np", "add_special_tokens": False}),
        (("word " * 2000,), {}),
    ],
)
def test_odd_arguments(args, kwargs):
    assert_same_call(*pair_of("bert"), *args, **kwargs)


def test_other_methods():
    original, plugged = pair_of("roberta")
    assert plugged.tokenize(CONTEXT) == original.tokenize(CONTEXT)
    assert plugged.encode(CONTEXT, max_length=5) == original.encode(CONTEXT, max_length=5)
    assert plugged.decode(plugged.encode(CONTEXT), skip_special_tokens=True) == CONTEXT


def test_eight_threads_with_different_options():
    original, plugged = pair_of("bert")
    batch = [QUESTION, CONTEXT]
    jobs = [
        {
            "text": batch if number % 2 else CONTEXT,
            "max_length": 6 + 3 * number,
            "truncation": True,
            "padding": ["max_length", False, True][number % 3],
            "padding_side": "left" if number > 3 else "right",
            "return_offsets_mapping": number in (2, 5),
        }
        for number in range(8)
    ]
    expected = [original(**job).data for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        rounds = 200 if hfplug.COMPILED else 20
        results = pool.map(lambda job: [plugged(**job).data for _ in range(rounds)], jobs)
        assert list(results) == [[data] * rounds for data in expected]
