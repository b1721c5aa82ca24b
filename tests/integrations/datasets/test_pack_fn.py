import pickle

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from tests.references import HUB, reference_ids

END = 50256


def group_texts(texts, block_size, remainder):
    """A naive pack_fn, for GPT-2."""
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
def test_blocks_are_those_of_group_texts(gpt2, texts, block_size, remainder):
    fn = hfplug.pack_fn(gpt2, block_size=block_size, remainder=remainder, return_labels=True)
    assert fn({"text": texts}) == group_texts(texts, block_size, remainder)


@pytest.mark.parametrize("form", [None, "arrow", "numpy", "pandas", "polars"])
@pytest.mark.filterwarnings("ignore:pack_fn drops")
@pytest.mark.parametrize("streaming", [False, True])
def test_each_batch_is_packed_and_may_fill_no_block(gpt2, form, streaming):
    texts = ["a", "b", "one two three four five", "six seven eight nine ten eleven twelve"]
    ds = datasets.Dataset.from_dict({"text": texts, "id": range(4)})
    source = (ds.to_iterable_dataset() if streaming else ds).with_format(form)
    fn = hfplug.pack_fn(gpt2, "text", block_size=5, remainder="drop")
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


def pack(tok, texts, remove_columns=None, batch_size=1000, **options):
    ds = datasets.Dataset.from_dict({"text": texts})
    fn = hfplug.pack_fn(tok, **options)
    return ds.map(fn, batched=True, batch_size=batch_size, remove_columns=remove_columns)


@pytest.mark.parametrize(("block_size", "share"), [(8192, "100%"), (3000, "25%")])
def test_dropping_a_notable_share_warns_once(gpt2, block_size, share):
    with pytest.warns(UserWarning, match=f"of this one's 4,000 ids .{share}") as caught:
        pack(gpt2, ["a short row"] * 3000, "text", block_size=block_size, remainder="drop")
    assert len(caught) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_small_loss_or_a_short_last_batch_does_not_warn(gpt2):
    assert len(pack(gpt2, ["a short row"] * 1001, "text", block_size=128, remainder="drop")) == 31


def test_no_id_is_lost_by_default(gpt2):
    blocks = pack(gpt2, [" a" * 42] * 500, "text", batch_size=100, block_size=2048)[:]
    assert {len(ids) for ids in blocks["input_ids"]} == {2048}
    assert sum(map(sum, blocks["attention_mask"])) == 43 * 500


def test_a_quoted_end_token_can_stay_text(gpt2):
    fn = hfplug.pack_fn(gpt2, remainder="keep", split_special_tokens=True)
    for each in (fn, pickle.loads(pickle.dumps(fn))):
        [ids] = each({"text": ['STOP = "<|endoftext|>"']})["input_ids"]
        assert ids.index(END) == len(ids) - 1 and gpt2.decode(ids) == 'STOP = "<|endoftext|>"'


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("form", [None, "numpy"])
@pytest.mark.parametrize("block_size", [2, 4, 64], ids=["more", "as many", "fewer"])
def test_no_block_is_paired_with_another_row(gpt2, streaming, form, block_size):
    ds = datasets.Dataset.from_dict({"text": ["a b c d e f g", "h", "i"], "id": range(3)})
    source = (ds.to_iterable_dataset() if streaming else ds).with_format(form)
    fn = hfplug.pack_fn(gpt2, block_size=block_size)
    for each, inputs in ((fn, None), (lambda batch: {**fn(batch)}, None), (fn, "text")):
        with pytest.raises(ValueError, match=r"old columns \['id'\].*remove_columns"):
            list(source.map(each, batched=True, input_columns=inputs, remove_columns="text"))


def test_no_window_of_a_stream_is_paired_with_another_row(gpt2):
    stream = datasets.Dataset.from_dict({"text": ["a b c d", "e"]}).to_iterable_dataset()
    fn = hfplug.tokenize_fn(gpt2, truncation=True, max_length=2, return_overflowing_tokens=True)
    with pytest.raises(ValueError, match=r"old columns \['text'\]"):
        list(stream.map(fn, batched=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_old_columns_may_stay_where_each_row_gives_its_own_block(gpt2):
    packed = pack(gpt2, ["a b", "c"], batch_size=1, block_size=4, remainder="pad")
    assert packed[:]["text"] == ["a b", "c"]
    assert pack(gpt2, ["a b c d e f g", "h", "i"], "text", block_size=4).num_rows == 3
