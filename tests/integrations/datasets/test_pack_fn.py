import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from tests.references import HUB, reference_ids

END = 50256


def group_texts(texts, block_size, remainder):
    """The naive twin, for GPT-2."""
    ids = [id for row in reference_ids("gpt2", texts) for id in [*row, END]]
    blocks = [ids[start : start + block_size] for start in range(0, len(ids), block_size)]
    if remainder == "drop":
        blocks = [block for block in blocks if len(block) == block_size]

    def padded(row, value):
        return row + [value] * (block_size - len(row)) if remainder == "pad" else row

    return {
        "input_ids": [padded(block, END) for block in blocks],
        "attention_mask": [padded([1] * len(block), 0) for block in blocks],
        "labels": [padded(block, -100) for block in blocks],
    }


@given(
    texts=st.lists(st.text(), max_size=5),
    block_size=st.integers(1, 12),
    remainder=st.sampled_from(["drop", "keep", "pad"]),
)
def test_blocks_are_those_of_the_naive_twin(gpt2, texts, block_size, remainder):
    fn = hfplug.pack_fn(gpt2, block_size=block_size, remainder=remainder, return_labels=True)
    assert fn({"text": texts}) == group_texts(texts, block_size, remainder)


@pytest.mark.parametrize("form", [None, "arrow", "numpy", "pandas", "polars"])
@pytest.mark.parametrize("streaming", [False, True])
def test_each_batch_is_packed_and_may_fill_no_block(gpt2, form, streaming):
    texts = ["a", "b", "one two three four five", "six seven eight nine ten eleven twelve"]
    ds = datasets.Dataset.from_dict({"text": texts, "id": range(4)})
    source = (ds.to_iterable_dataset() if streaming else ds).with_format(form)
    fn = hfplug.pack_fn(gpt2, "text", block_size=5)
    packed = source.map(fn, batched=True, batch_size=2, remove_columns=ds.column_names)
    expected = group_texts(texts[2:], 5, "drop")["input_ids"]
    rows = [{"input_ids": ids, "attention_mask": [1] * 5} for ids in expected]
    assert list(packed.with_format(None)) == rows


def test_an_end_that_the_tokenizer_adds_is_not_repeated():
    [ids] = reference_ids("t5", ["Hello"])
    for special in (True, False):
        fn = hfplug.pack_fn(HUB["t5"], block_size=6, remainder="pad", add_special_tokens=special)
        assert fn({"text": ["Hello", "Hello"]})["input_ids"] == [[*ids, *ids, 0, 0]]


def test_the_end_can_be_named(bert):
    with pytest.raises(ValueError, match="eos_token="):
        hfplug.pack_fn(bert)
    fn = hfplug.pack_fn(bert, block_size=2, eos_token="[SEP]", add_special_tokens=False)
    assert fn({"text": ["hello"]})["input_ids"] == [[7592, 102]]


@pytest.mark.parametrize("option", [{"block_size": 0}, {"block_size": 2.5}, {"remainder": "wrap"}])
def test_bad_options_are_refused_at_once(gpt2, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        hfplug.pack_fn(gpt2, **option)


def test_single_rows_are_refused(gpt2):
    with pytest.raises(ValueError, match="batched=True"):
        datasets.Dataset.from_dict({"text": ["a"]}).map(hfplug.pack_fn(gpt2))
