import datasets
import numpy as np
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


@pytest.mark.filterwarnings("ignore:pack_fn drops")
@given(
    texts=st.lists(st.text(), max_size=5),
    block_size=st.integers(1, 12),
    remainder=st.sampled_from(["drop", "keep", "pad"]),
)
def test_blocks_are_those_of_the_naive_twin(gpt2, texts, block_size, remainder):
    fn = hfplug.pack_fn(gpt2, block_size=block_size, remainder=remainder, return_labels=True)
    assert fn({"text": texts}) == group_texts(texts, block_size, remainder)


@pytest.mark.parametrize("form", [None, "arrow", "numpy", "pandas", "polars"])
@pytest.mark.filterwarnings("ignore:pack_fn drops")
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


@pytest.mark.parametrize("value", [False, True, np.False_])
def test_a_truth_value_is_no_token_id(gpt2, value):
    with pytest.raises(TypeError, match="eos_token is a token or its id"):
        hfplug.pack_fn(gpt2, eos_token=value)


def pack(tok, texts, form=None, remove_columns=None, batch_size=1000, **options):
    ds = datasets.Dataset.from_dict({"text": texts}).with_format(form)
    fn = hfplug.pack_fn(tok, **options)
    return ds.map(fn, batched=True, batch_size=batch_size, remove_columns=remove_columns)


@pytest.mark.parametrize(("block_size", "share"), [(8192, "100%"), (3000, "25%")])
def test_dropping_a_notable_share_warns_once(gpt2, block_size, share):
    with pytest.warns(UserWarning, match=f"of this one's 4,000 ids .{share}") as caught:
        pack(gpt2, ["a short row"] * 3000, remove_columns="text", block_size=block_size)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_small_loss_or_a_short_last_batch_does_not_warn(gpt2):
    assert len(pack(gpt2, ["a short row"] * 1001, remove_columns="text", block_size=128)) == 31


@pytest.mark.filterwarnings("ignore:pack_fn drops")
@pytest.mark.parametrize("form", [None, "numpy"])
def test_old_columns_beside_unrelated_blocks_are_reported(gpt2, form):
    texts = ["a b c d e f g", "h", "i"]
    with pytest.warns(UserWarning, match=r"old columns \['text'\].*remove_columns"):
        pack(gpt2, texts, form, block_size=4)
    for block_size in (2, 64):
        with pytest.raises(ValueError, match=r"old columns \['text'\].*remove_columns"):
            pack(gpt2, texts, form, block_size=block_size)


@pytest.mark.filterwarnings("error::UserWarning")
def test_old_columns_may_stay_where_each_row_gives_its_own_block(gpt2):
    packed = pack(gpt2, ["a b", "c"], batch_size=1, block_size=4, remainder="pad")
    assert packed[:]["text"] == ["a b", "c"]
    assert pack(gpt2, ["a b c d e f g", "h", "i"], None, "text", block_size=4).num_rows == 3
