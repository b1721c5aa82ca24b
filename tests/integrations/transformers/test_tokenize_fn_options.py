"""`tokenize_fn` writes what the transformers call writes, under every option."""

from functools import cache

import datasets
import pyarrow as pa
import pytest
import tokenizers
import transformers
from datasets.fingerprint import Hasher
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.errors import FallbackWarning
from hfplug.integrations.transformers.internals import IS_VERSION_4
from tests.integrations.transformers.comparing import NAMES, expect, options, pair_of, texts, words
from tests.integrations.transformers.test_lifecycle import TEXT, tiny

DATA = {
    "text": ["", "Who wrote it?", "Zoë did, in 東京, a long time ago [SEP] or so."],
    "other": ["a b", "", "It is still there"],
    "words": [[], ["Who", "tokenizes"], ["Zoë", "", "did it"]],
}
EVERYTHING = {
    "padding": "max_length",
    "truncation": True,
    "max_length": 8,
    "stride": 1,
    "return_token_type_ids": True,
    "return_special_tokens_mask": True,
    "return_offsets_mapping": True,
    "return_length": True,
}


@cache
def engine(model, split_special_tokens=False):
    original = pair_of(model)[0]
    original.split_special_tokens = split_special_tokens
    try:
        return hfplug.Tokenizer.from_hf(original, strict=True)
    finally:
        original.split_special_tokens = False


def as_lists(result):
    return {key: pa.array(rows).to_pylist() for key, rows in result.items()}


@pytest.mark.parametrize("model", NAMES)
@settings(max_examples=25)
@given(st.data(), options, st.booleans(), st.sampled_from([None, "text_pair", "text_target"]))
def test_any_options(model, data, kwargs, in_words, second):
    rows = st.lists(words if in_words else texts, min_size=3, max_size=3)
    columns = {key: data.draw(rows) for key in ("text", second) if key}
    if second == "text_target":
        kwargs.pop("return_overflowing_tokens", None)  # the labels would have other rows
    kwargs["is_split_into_words"] = in_words
    tok = engine(model, kwargs.get("split_special_tokens", False))

    def actual():
        function = hfplug.tokenize_fn(tok, **kwargs, **({second: second} if second else {}))
        table = function(pa.table(columns))
        return {key: rows for key, rows in table.to_pydict().items() if key not in columns}

    expected = expect(lambda: as_lists(pair_of(model)[0](**columns, **kwargs)))
    if isinstance(expected, type):
        with pytest.raises(expected):
            actual()
    else:
        assert list(actual().items()) == list(expected.items())


def assert_same_map(tokenizer, tok, columns, kwargs, **map_options):
    ds = datasets.Dataset.from_dict(DATA)
    names = {key: name for key, name in columns.items() if key != "text"}
    function = hfplug.tokenize_fn(tok, columns["text"], verify=1, **names, **kwargs)
    before = Hasher.hash(function)
    actual = ds.map(function, **map_options)
    expected = ds.map(
        lambda batch: tokenizer(**{key: batch[name] for key, name in columns.items()}, **kwargs),
        new_fingerprint="expected",
        **map_options,
    )
    assert actual.features == expected.features
    assert actual[:] == expected[:]
    assert Hasher.hash(function) == before


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(
    ("columns", "kwargs"),
    [
        ({"text": "text", "text_pair": "other"}, EVERYTHING),
        ({"text": "words"}, {"is_split_into_words": True, **EVERYTHING}),
        ({"text": "text", "text_target": "other"}, {"max_target_length": 4, **EVERYTHING}),
        ({"text": "text"}, {"split_special_tokens": True}),
    ],
)
def test_map_gives_the_same_values_and_types(columns, kwargs, batched):
    if IS_VERSION_4 and "max_target_length" in kwargs:
        pytest.skip("version 4 has no max_target_length to compare with")
    assert_same_map(pair_of("bert")[0], engine("bert"), columns, kwargs, batched=batched)


def test_overflow_adds_rows():
    kwargs = {"return_overflowing_tokens": True, **EVERYTHING}
    columns = {"text": "other", "text_pair": "text"}
    both = pair_of("bert")[0], engine("bert")
    assert_same_map(*both, columns, kwargs, batched=True, remove_columns=list(DATA))
    with pytest.raises(ValueError, match="batched=True"):
        hfplug.tokenize_fn(engine("bert"), **kwargs)({"text": "a"})


def test_a_template_that_is_not_covered_falls_back():
    tokenizer = tiny()
    tokenizer.backend_tokenizer.post_processor = tokenizers.processors.Sequence(
        [
            tokenizers.processors.BertProcessing(("a", 1), ("b", 2)),
            tokenizers.processors.ByteLevel(),
        ]
    )
    kwargs = {"return_overflowing_tokens": True, **EVERYTHING}
    columns = {"text": "text", "text_pair": "other"}
    with pytest.warns(FallbackWarning):
        assert_same_map(
            tokenizer, tokenizer, columns, kwargs, batched=True, remove_columns=list(DATA)
        )


class Translating(transformers.PreTrainedTokenizerFast):
    def _switch_to_input_mode(self):
        self.backend_tokenizer.post_processor = tokenizers.processors.ByteLevel()

    def _switch_to_target_mode(self):
        marking = tokenizers.processors.BertProcessing(("a", 1), ("b", 2))
        self.backend_tokenizer.post_processor = marking


def test_targets_get_the_target_language():
    tokenizer = tiny(kind=Translating)
    expected = tokenizer([TEXT], text_target=[TEXT]).data
    assert expected["labels"] != expected["input_ids"]
    assert hfplug.tokenize_fn(tokenizer, text_target="text")({"text": [TEXT]}) == expected
    assert hfplug.plug(tokenizer)([TEXT], text_target=[TEXT]).data == expected


def test_pad_token_and_truncation_side(gpt2):
    function = hfplug.tokenize_fn(
        gpt2,
        padding=True,
        truncation=True,
        max_length=2,
        truncation_side="left",
        pad_token="<|endoftext|>",
    )
    rows = function({"text": ["a b c", "a"]})["input_ids"]
    assert rows == [gpt2.encode(" b c"), gpt2.encode("a<|endoftext|>")]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"padding": True}, "pad_token="),
        ({"padding": True, "pad_token": "<nothing>"}, "not in the vocabulary"),
        ({"padding": "most"}, "padding must be one of"),
        ({"max_length": -1}, "max_length must be 0 or more"),
        ({"max_length": 4, "stride": 5}, "stride=5"),
        ({"text_pair": ["a"]}, "name of one column"),
        ({"text_pair": "missing"}, "no column 'missing'"),
        ({"is_split_into_words": True}, "a list of words"),
    ],
)
def test_bad_options_are_named(gpt2, kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hfplug.tokenize_fn(gpt2, **kwargs)(pa.table({"text": ["a"]}))


@pytest.mark.parametrize("container", [dict, pa.table])
def test_null_rows_of_words(gpt2, container):
    batch = container({"text": [["a"], None]})
    with pytest.raises(ValueError, match="null"):
        hfplug.tokenize_fn(gpt2, is_split_into_words=True)(batch)
    result = hfplug.tokenize_fn(gpt2, is_split_into_words=True, nulls="empty")(batch)
    assert pa.table(result)["input_ids"].to_pylist() == [gpt2.encode("a"), []]


@pytest.mark.parametrize("second", ["text_pair", "text_target"])
@pytest.mark.parametrize("batched", [True, False])
def test_one_bare_column_does_not_stand_for_two(gpt2, second, batched):
    ds = datasets.Dataset.from_dict(DATA)
    function = hfplug.tokenize_fn(gpt2, **{second: "other"})
    with pytest.raises(ValueError, match="without input_columns"):
        ds.map(function, batched=batched, input_columns="text")
    with pytest.raises(TypeError, match="several input_columns"):
        ds.map(function, batched=batched, input_columns=["text", "other"])


def test_padding_has_the_type_id_of_the_tokenizer():
    tokenizer = tiny()
    tokenizer._pad_token_type_id = 3
    kwargs = {"padding": True, "return_token_type_ids": True}
    assert_same_map(tokenizer, tokenizer, {"text": "text"}, kwargs, batched=True)


@pytest.mark.parametrize("kwargs", [{"truncation": True}, {"padding": "max_length"}])
def test_a_length_that_is_not_known_is_an_error(kwargs):
    bare = hfplug.Tokenizer.from_hf(tiny().backend_tokenizer)
    with pytest.raises(ValueError, match="Pass max_length="):
        hfplug.tokenize_fn(bare, **kwargs)
