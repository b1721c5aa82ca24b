import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hfplug.arrays.arrow import list_array
from hfplug.inputs import MAX_BYTES, as_texts


def sliced(texts, kind):
    return pa.array(["before", *texts, "after"], kind)[1:-1]


def chunked(texts, make):
    return pa.chunked_array([make(texts[:1]), make([]), make(texts[1:])])


def dataset(texts):
    return datasets.Dataset(pa.table({"text": pa.array(texts, pa.string())}), fingerprint="a")


ARROW = {
    "string": lambda texts: sliced(texts, pa.string()),
    "large": lambda texts: sliced(texts, pa.large_string()),
    "view": lambda texts: sliced(texts, pa.string_view()),
    "dictionary": lambda texts: pa.array(["x", *texts], pa.string()).dictionary_encode()[1:],
    "null in the dictionary": lambda texts: sliced(texts, pa.string()).dictionary_encode("encode"),
}
CONTAINERS = {
    **ARROW,
    **{f"chunked {kind}": lambda t, m=make: chunked(t, m) for kind, make in ARROW.items()},
    "list": list,
    "iterator": iter,
    "numpy": lambda texts: np.array(texts, object),
    "pandas": lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
    "pandas objects": lambda texts: pd.Series(texts, dtype=object),
    "pandas python strings": lambda texts: pd.Series(texts, dtype="string[python]"),
    "polars": lambda texts: pl.Series(texts, dtype=pl.String),
    "polars categories": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "dataset": lambda texts: dataset(texts)["text"],
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
@settings(max_examples=20)
@given(texts=st.lists(st.none() | st.text(), max_size=6))
def test_every_container_gives_its_texts(make, texts):
    assert as_texts(make(texts), "empty").strings() == [text or "" for text in texts]
    if None in texts:
        with pytest.raises(ValueError, match=f'null in row {texts.index(None)} .*nulls="empty"'):
            as_texts(make(texts))
    else:
        assert as_texts(make(texts)).strings() == texts


@pytest.mark.skipif(not hasattr(datasets, "Column"), reason="before datasets 4, a column is a list")
def test_a_dataset_column_follows_selection_nesting_and_transforms():
    ds = dataset(["a", "b", "c"])
    assert as_texts(ds.select([2, 0]).with_format("numpy")["text"]).strings() == ["c", "a"]
    assert as_texts(ds.to_iterable_dataset()["text"]).strings() == ["a", "b", "c"]
    upper = ds.with_transform(lambda batch: {"text": [text.upper() for text in batch["text"]]})
    assert as_texts(upper["text"]).strings() == ["A", "B", "C"]
    nested = datasets.Dataset.from_dict({"page": [{"body": "a"}, {"body": "b"}]})
    assert as_texts(nested["page"]["body"]).strings() == ["a", "b"]


def test_arrow_text_is_not_copied():
    array = pa.array(["abc", "def"])
    assert as_texts(array[1:]).data.ctypes.data == array.buffers()[2].address + 3


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        (["a", 7], TypeError, "row 1 .* int 7"),
        (["a", b"b"], TypeError, "row 1 .* bytes .*Decode"),
        ([["a", "b"]], TypeError, "row 0 .* list"),
        (["a", float("nan")], ValueError, "null in row 1"),
        (["a", "bc\ud800"], ValueError, r"surrogate U\+D800 at character 2 of row 1"),
        (pd.Series(["a", 7]), TypeError, "row 1 .* int 7"),
        (pa.array([1, 2]), TypeError, "type is int64"),
        (pa.array([b"a"]), TypeError, "type is binary"),
        (pa.array([None, None]), ValueError, "null in row 0"),
        (pa.array([b"a", b"\xff"]).view(pa.string()), ValueError, "not UTF-8"),
        ("text", TypeError, r"as \[text\]"),
        (None, TypeError, "NoneType"),
        ({"text": ["a"]}, TypeError, "one of its columns"),
        (pd.DataFrame({"text": ["a"]}), TypeError, "one of its columns"),
        (pa.table({"text": ["a"]}), TypeError, "one of its columns"),
        (dataset(["a"]), TypeError, "one of its columns"),
    ],
)
def test_bad_input_is_explained(texts, error, message):
    with pytest.raises(error, match=message):
        as_texts(texts)


@pytest.mark.parametrize("method", ["encode", "count"])
def test_one_bad_text_is_explained(gpt2, method):
    with pytest.raises(ValueError, match="lone surrogate"):
        getattr(gpt2, method)("\udc80")
    with pytest.raises(ValueError, match="null"):
        getattr(gpt2, method)(None)
    with pytest.raises(TypeError, match="got list.*_batch"):
        getattr(gpt2, method)(["a"])


def test_too_large_a_batch_is_refused_before_it_is_gathered():
    text = "a" * 1_000_000
    copies = 100 * MAX_BYTES // len(text)
    repeats = pa.array(np.zeros(copies, np.int32))
    for texts in (
        [text] * copies,
        pa.chunked_array([pa.array([text])] * (copies // 50)),
        pa.concat_arrays([pa.array([text], pa.string_view())] * (copies // 50)),
        pa.DictionaryArray.from_arrays(repeats, [text]),
    ):
        with pytest.raises(ValueError, match="up to 2,000,000,000.*batch_size"):
            as_texts(texts)


def test_offsets_past_32_bits_do_not_overflow():
    untouched = np.empty(2**31 + 1, np.int8)  # takes no memory until it is written
    rows = list_array(untouched, np.array([0, 2**31, 2**31 + 1]))
    assert rows.value_lengths().to_pylist() == [2**31, 1]
