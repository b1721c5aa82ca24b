import json
import pickle
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hfplug import SetBPE, train_set_bpe
from hfplug.errors import TokenizerFileError
from hfplug.training.sets import pair_counts
from tests.training import naive

BINS = [2, 2, 3]
CODES = [[0, 1, 2], [0, 1, 0], [0, 1, 2], [1, -1, 2]]


@pytest.fixture
def model():
    return train_set_bpe(CODES, BINS, 9)


def records_of(bins):
    record = st.tuples(*(st.integers(-1, size - 1) for size in bins))
    return st.lists(record.filter(lambda cells: max(cells) >= 0), min_size=1, max_size=30)


def test_an_example_small_enough_to_check_by_eye(model):
    # The records hold the atoms {0, 3, 6}, {0, 3, 4}, {0, 3, 6} and {1, 6}.
    assert model.merges == [(0, 3), (6, 7)]
    assert model.encode(CODES).to_pylist() == [[8], [7, 4], [8], [1, 6]]
    assert vars(model.report) == {
        "records": 4,
        "total_weight": 4,
        "atoms": 7,
        "merges": 2,
        "vocab_size": 9,
        "tokens_per_record_before": 11 / 4,
        "tokens_per_record_after": 6 / 4,
        "compression": 11 / 6,
        "initial_pair_types": 6,
        "heap_pops": 4,  # (0, 6) and (3, 6) are stale
        "counter_updates": 6,
        "workers": 1,
    }
    assert "tokens per record after" in str(model.report)


@given(st.data())
def test_equals_the_naive_twin(data):
    bins = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=7))
    codes = data.draw(records_of(bins))
    weight = data.draw(st.sampled_from([st.just(1), st.integers(0, 4), st.integers(0, 2**55)]))
    weights = data.draw(st.lists(weight, min_size=len(codes), max_size=len(codes)))
    vocab_size = sum(bins) + data.draw(st.integers(0, 60))

    model = train_set_bpe(codes, bins, vocab_size, weights)
    merges, merged = naive.train_set_bpe(codes, bins, vocab_size, weights)
    assert model.merges == merges
    tokens = sum(len(held) * weight for held, weight in zip(merged, weights, strict=True))
    assert model.report.tokens_per_record_after == tokens / max(1, sum(weights))

    codes += data.draw(records_of(bins))
    rows = model.encode(codes)
    assert rows.to_pylist() == [naive.encode_set(record, bins, merges) for record in codes]
    assert model.decode(rows).tolist() == [list(record) for record in codes]


def test_fractional_weights_are_counted_exactly():
    random = np.random.default_rng(0)
    codes, weights = random.integers(0, 3, (60, 4)), random.random(60)
    model = train_set_bpe(codes, [3] * 4, 60, weights)
    exact = list(map(Fraction, weights))
    assert model.merges == naive.train_set_bpe(codes.tolist(), [3] * 4, 60, exact)[0]
    assert model.report.total_weight == float(sum(exact))


def test_workers_do_not_change_the_result(monkeypatch):
    random = np.random.default_rng(0)
    codes, weights = random.integers(0, 5, (301, 6)), random.integers(0, 9, 301)
    monkeypatch.setattr(pair_counts, "PAIRS_PER_WORKER", 1)
    monkeypatch.setattr(pair_counts, "REPEATS_PER_WORKER", 0)
    one, two = (train_set_bpe(codes, [5] * 6, 200, weights, workers=n) for n in (1, 2))
    assert two.merges == one.merges
    assert vars(two.report) == vars(one.report) | {"workers": 2}


def test_stops_when_no_pair_is_left():
    assert train_set_bpe(CODES, BINS, 10**15).vocab_size == 11


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.int64])
def test_any_integer_type_and_layout(dtype):
    codes = np.asfortranarray(np.array([[127, 0], [127, 5]], dtype))
    model = train_set_bpe(codes, np.array([300, 300]), 601)
    assert model.merges == [(127, 300)]
    assert model.decode(model.encode(codes)).tolist() == [[127, 0], [127, 5]]


def test_one_record_and_none(model):
    assert model.encode([0, 1, 0]) == [7, 4]
    assert model.decode([4, 7]).tolist() == [0, 1, 0]
    assert model.decode(model.encode(CODES)[3]).tolist() == CODES[3]
    assert model.decode(model.encode(CODES)[1:3]).tolist() == CODES[1:3]
    assert model.decode([[8], [1, 6]]).tolist() == [CODES[0], CODES[3]]
    assert model.decode(model.encode([])).shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"bins": [2, 2]}, ValueError, "3 columns, but bins has 2"),
        ({"bins": 3}, ValueError, "bins must list"),
        ({"bins": [2, 0, 3]}, ValueError, r"bins\[1\] must be at least 1"),
        ({"bins": [2, 2, 10**12]}, ValueError, "the limit is"),
        ({"weights": [1, 1]}, ValueError, "one weight for each record"),
        ({"weights": [1, 1, -2, 1]}, ValueError, "record 2 is negative"),
        ({"weights": [1, np.nan, 1, 1]}, ValueError, "record 1 is not finite"),
        ({"weights": [2**62] * 4}, ValueError, "Scale them down"),
        ({"codes": [[0, 0, 0], [0, 2, 0]]}, ValueError, "Record 1 has 2 in dimension 1"),
        ({"codes": [[0, 0, -2]]}, ValueError, "out of range"),
        ({"codes": [[0, 0, 2**32]]}, ValueError, "out of range"),
        ({"codes": [[0, 0, 0], [-1, -1, -1]]}, ValueError, "Record 1 has no active cell"),
        ({"codes": [[0, 0, 0], [0]]}, ValueError, "differ in length"),
        ({"codes": pa.array([[0, 0], [0, 0, 0, 0]])}, ValueError, "differ in length"),
        ({"codes": pa.array([[0, None, 0]])}, ValueError, "null"),
        ({"codes": [[0.5, 0, 0]]}, TypeError, "must hold integers"),
        ({"codes": []}, ValueError, "nothing to train on"),
        ({"vocab_size": 6}, ValueError, "7 atoms"),
    ],
)
def test_bad_input_is_explained(change, error, message):
    with pytest.raises(error, match=message):
        train_set_bpe(**{"codes": CODES, "bins": BINS, "vocab_size": 9} | change)


@pytest.mark.parametrize(
    ("tokens", "message"), [([9], "out of range"), ([-1], "out of range"), ([[1], [7, 1]], "Row 1")]
)
def test_bad_tokens_are_explained(model, tokens, message):
    with pytest.raises(ValueError, match=message):
        model.decode(tokens)


def test_saves_loads_and_pickles(model, tmp_path):
    rows = model.encode(CODES)
    model.save(tmp_path / "set.json")
    for copy in SetBPE.load(tmp_path / "set.json"), pickle.loads(pickle.dumps(model)):
        assert (copy.bins, copy.merges, copy.report) == (model.bins, model.merges, model.report)
        assert copy.encode(CODES) == rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": None}, "not written by"),
        ({"merges": [[0, 7]]}, "earlier tokens"),
        ({"merges": [[0, 3], [1, 7]]}, "share a dimension"),
        ({"merges": [[0, 3], [0, 3]]}, "twice"),
    ],
)
def test_damaged_files_are_refused(model, tmp_path, change, message):
    path = tmp_path / "set.json"
    model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TokenizerFileError, match=message):
        SetBPE.load(path)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("layout", [None, "arrow", "numpy", "streaming"])
def test_dataset_map(layout, batched):
    from datasets import Dataset

    dataset = Dataset.from_dict({"codes": CODES})
    model = train_set_bpe(dataset["codes"], BINS, 9)
    given = dataset.to_iterable_dataset() if layout == "streaming" else dataset.with_format(layout)
    rows = list(given.map(model.map_fn(), batched=batched).with_format(None))
    assert [list(row["input_ids"]) for row in rows] == [[8], [7, 4], [8], [1, 6]]
    assert [list(row["codes"]) for row in rows] == CODES


def test_fingerprint_follows_the_merges_alone(model):
    from datasets.fingerprint import Hasher

    before = Hasher.hash(model.map_fn())
    model.encode(CODES)
    assert Hasher.hash(model.map_fn()) == before
    assert Hasher.hash(train_set_bpe(CODES, BINS, 8).map_fn()) != before
