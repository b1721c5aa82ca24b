"""What the map functions return for streams, tensor formats and data frames."""

import copy
import json
import pickle

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.arrays.flat import bounds_of
from hfplug.integrations.datasets import batches
from hfplug.postprocess.lists import array_rows
from tests.references import reference_ids

TEXTS = ["Hello world", "", "one two three. Four five six."]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello there"}]
TEMPLATE = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|endoftext|>{% endfor %}"
TEMPLATE += "{{ 'assistant\n' if add_generation_prompt }}"
CHANGES = {
    "append": [7],
    "clear": [],
    "extend": [[7]],
    "insert": [0, 7],
    "pop": [],
    "remove": [-100],
    "reverse": [],
    "sort": [],
    "__delitem__": [0],
    "__iadd__": [[7]],
    "__imul__": [2],
    "__setitem__": [0, 7],
}


@given(
    st.lists(st.lists(st.integers(-102, 9) | st.integers(2**18 - 2, 2**18 + 2) | st.just(2**40)))
)
def test_rows_are_their_lists_and_their_arrays(rows):
    found = array_rows(np.array(sum(rows, []), np.int64), bounds_of(map(len, rows)))
    assert json.dumps(found) == json.dumps(rows)
    assert [row.__array__().tolist() for row in found] == rows
    assert all(row.__array__().dtype == np.int64 for row in found)


@pytest.mark.parametrize("change", CHANGES)
def test_the_array_of_a_changed_row_is_not_stale(change):
    expected = [3, -100, 2]
    [row] = array_rows(np.array(expected, np.int32), np.array([0, 3]))
    row.__array__()[:] = 0
    assert np.asarray(row).tolist() == expected
    for each in (row, expected):
        getattr(each, change)(*CHANGES[change])
        list.__setitem__(each, slice(None), [*each, 1, 1, 1][:3])  # so the length tells nothing
    assert row == expected == np.asarray(row).tolist()
    assert type(pickle.loads(pickle.dumps(row))) is type(copy.copy(row)) is list


@pytest.mark.parametrize("batched", [False, True])
def test_a_later_map_may_change_the_rows_of_a_stream(gpt2, batched):
    def reverse(row):
        row["input_ids"].reverse()
        return row

    stream = datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset()
    stream = stream.map(hfplug.tokenize_fn(gpt2), batched=batched).map(reverse)
    found = [row["input_ids"].tolist() for row in stream.with_format("numpy")]
    assert type(next(iter(stream.with_format("numpy")))["input_ids"]) is np.ndarray
    assert found == [ids[::-1] for ids in reference_ids("gpt2", TEXTS)]


def test_rows_of_interleaved_streams_are_lists_of_int(gpt2):
    stream = datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset()
    stream = stream.map(hfplug.tokenize_fn(gpt2), batched=True)
    rows = json.loads(json.dumps(list(datasets.interleave_datasets([stream, stream]))))
    assert [row["input_ids"] for row in rows[::2]] == reference_ids("gpt2", TEXTS)


@pytest.fixture(params=["tokenize_fn", "pack_fn", "chat_fn"])
def function(request, gpt2):
    options = {"chat_fn": {"chat_template": TEMPLATE, "return_labels": True}}
    return getattr(hfplug, request.param)(gpt2, **options.get(request.param, {}))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("form", ["numpy", "arrow"])
def test_no_id_is_handled_by_itself(function, streaming, form, monkeypatch):
    ds = datasets.Dataset.from_dict({"text": TEXTS, "messages": [CHAT] * 3})
    options = {"batched": True, "remove_columns": ds.column_names}
    expected = ds.map(function, **options)[:]
    source = (ds.to_iterable_dataset() if streaming else ds).with_format(form)
    if not streaming or form == "arrow":
        monkeypatch.delattr(batches, "python_column")
    rows = list(source.map(function, **options).with_format(None if not streaming else form))
    for name, column in expected.items():
        found = [row[name][0].as_py() if hasattr(row, "schema") else row[name] for row in rows]
        assert list(map(list, found)) == column


@pytest.mark.parametrize("name", ["tokenize_fn", "count_fn", "pack_fn", "chunk_fn"])
def test_a_pandas_frame_survives_parquet(gpt2, name, tmp_path):
    function = getattr(hfplug, name)(gpt2)
    function(pd.DataFrame({"text": TEXTS}, index=[5, 3, 9])).to_parquet(tmp_path / "a.parquet")
    frame = pd.read_parquet(tmp_path / "a.parquet")
    for column, values in function({"text": TEXTS}).items():
        assert [np.asarray(value).tolist() for value in frame[column]] == values


def test_a_pandas_frame_of_a_stream_survives_parquet(gpt2, tmp_path):
    stream = datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset().with_format("pandas")
    (frame,) = stream.map(hfplug.tokenize_fn(gpt2), batched=True).iter(9)
    frame.to_parquet(tmp_path / "a.parquet")
    rows = pd.read_parquet(tmp_path / "a.parquet")["input_ids"]
    assert list(map(list, rows)) == reference_ids("gpt2", TEXTS)


@pytest.mark.parametrize("name", ["tokenize_fn", "count_fn", "pack_fn", "chunk_fn"])
def test_a_lazy_frame_gives_what_its_frame_gives(gpt2, name):
    function, frame = getattr(hfplug, name)(gpt2), pl.DataFrame({"text": TEXTS, "n": range(3)})
    lazy, expected = function(frame.lazy()), function(frame)
    assert isinstance(lazy, pl.LazyFrame) and lazy.collect().equals(expected)
    assert lazy.select(pl.last()).head(1).collect().equals(expected.select(pl.last()).head(1))


def test_a_lazy_frame_of_chats(function):
    frame = pl.DataFrame({"text": TEXTS, "messages": [CHAT] * 3})
    assert function(frame.lazy()).collect().equals(function(frame))
