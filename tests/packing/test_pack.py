import itertools
import warnings

import datasets
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.integrations.datasets import pack as pack_module
from hfplug.packing import buffered
from hfplug.packing.options import PackOptions
from hfplug.packing.placement import place
from tests.packing import naive

LENGTHS = st.lists(st.integers(0, 30), max_size=40)
OVERFLOWS = st.sampled_from(["split", "truncate", "drop"])


def rows_of(lengths):
    """No id occurs twice, so each tells where it came from."""
    ids = itertools.count()
    return [list(itertools.islice(ids, length)) for length in lengths]


def dataset_of(rows):
    lists = pa.list_(pa.int32())
    labels = [[token + 7 for token in row] for row in rows]
    table = pa.table({"input_ids": pa.array(rows, lists), "labels": pa.array(labels, lists)})
    table = table.append_column("number", pa.array(range(len(rows)), pa.int64()))
    return datasets.Dataset(pa.Table.from_batches(table.to_batches(7), table.schema))


def blocks_of(packed):
    """Each block as its sequences, once its other columns are seen to run beside its ids."""
    blocks = []
    for row in packed:
        ids = iter(row["input_ids"])
        blocks.append([list(itertools.islice(ids, length)) for length in row["seq_lengths"]])
        assert sum(row["seq_lengths"]) == len(row["input_ids"]) and all(blocks[-1])
        labels = [[-100, *(token + 7 for token in own[1:])] for own in blocks[-1]]
        assert row["labels"] == [row["input_ids"][0] + 7, *sum(labels, [])[1:]]
        assert row["position_ids"] == [at for n in row["seq_lengths"] for at in range(n)]
    return blocks


def packed_blocks(source, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return blocks_of(hfplug.pack(source, *arguments, progress=False, **options))


@settings(max_examples=25)
@given(LENGTHS, st.integers(1, 24), OVERFLOWS, st.booleans())
def test_a_dataset_equals_the_naive_packers(lengths, size, overflow, shuffled):
    dataset = dataset_of(rows_of(lengths))
    if shuffled and lengths:
        dataset = dataset.shuffle(seed=1).select(range(len(lengths) // 2 + 1))
    rows = list(dataset["input_ids"])
    options = {"overflow": overflow}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pack_module, "_STEP_IDS", 50)
        joined = packed_blocks(dataset, size, "concatenate", **options)
        fitted = packed_blocks(dataset, size, **options)
    assert joined == naive.concatenate(rows, size, overflow)
    assert sorted(sum(fitted, [])) == sorted(naive.sequences(rows, size, overflow))
    expected = naive.best_fit(rows, size, overflow)
    assert sorted(map(naive.size, fitted)) == sorted(map(naive.size, expected))


@settings(max_examples=15)
@given(LENGTHS, st.integers(1, 24), OVERFLOWS, st.sampled_from(["arrow", "typed", "untyped"]))
def test_a_stream_carries_its_rest_across_buffers(lengths, size, overflow, kind):
    rows = rows_of([*lengths, 1])
    dataset = dataset_of(rows)
    stream = dataset.to_iterable_dataset()
    if kind != "arrow":
        stream = stream.map(dict, features=dataset.features if kind == "typed" else None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffered, "BUFFER_ROWS", 5)
        patch.setattr("hfplug.integrations.datasets.packed_stream._READ_ROWS", 3)
        joined = packed_blocks(stream, size, "concatenate", overflow=overflow)
        fitted = packed_blocks(stream, size, overflow=overflow)
    assert joined == naive.concatenate(rows, size, overflow)
    assert sorted(sum(fitted, [])) == sorted(naive.sequences(rows, size, overflow))
    assert max(map(naive.size, fitted)) <= size


@pytest.mark.parametrize("order", [np.asarray, np.sort, lambda lengths: np.sort(lengths)[::-1]])
def test_the_fill_in_any_order_and_no_order_by_length(order):
    lengths = order(np.random.default_rng(0).lognormal(np.log(400), 1, 20_000).astype(int) + 1)
    placement = place(lengths, PackOptions(4096))
    assert np.add.reduceat(placement.lengths, placement.bounds[:-1]).max() == 4096
    assert lengths.sum() / (len(placement) * 4096) > 0.999
    longest = np.maximum.reduceat(placement.lengths, placement.bounds[:-1])
    assert abs(np.corrcoef(longest, np.arange(len(longest)))[0, 1]) < 0.1


def test_the_result_is_cached_and_stays_on_disk(tmp_path, monkeypatch):
    dataset_of(rows_of(range(40))).save_to_disk(tmp_path)
    first = hfplug.pack(datasets.load_from_disk(tmp_path).shuffle(seed=0), 32)
    others = [hfplug.pack(datasets.load_from_disk(tmp_path).shuffle(seed=1), 32)]
    for options in (
        {"block_size": 33},
        {"strategy": "concatenate"},
        {"return_position_ids": False},
    ):
        source = datasets.load_from_disk(tmp_path).shuffle(seed=0)
        others.append(hfplug.pack(source, **{"block_size": 32, **options}))
    assert len({one.cache_files[0]["filename"] for one in [first, *others]}) == 5
    monkeypatch.delattr(pack_module, "place")
    again = hfplug.pack(datasets.load_from_disk(tmp_path).shuffle(seed=0), np.int64(32))
    assert again.cache_files == first.cache_files and again[:] == first[:]


def test_every_kind_of_list_is_packed_and_other_columns_are_named(capsys):
    table = pa.table(
        {
            "input_ids": pa.array([[0, 0], [1, 2], [3, 4]], pa.list_(pa.uint16(), 2)),
            "attention_mask": pa.array([[1, 1]] * 3, pa.large_list(pa.int8())),
            "word_ids": [[0, 0], [None, 0], [1, None]],
            "trained": [[True, True], [True, False], [False, True]],
            "offset_mapping": [[[0, 0], [0, 0]], [[0, 1], [1, 2]], [[2, 3], [3, 4]]],
            "tags": [["a"], ["b", "c"], []],
            "text": ["a", "b", "c"],
        }
    )
    packed = hfplug.pack(datasets.Dataset(table.slice(1)), 5)
    assert list(packed) == [
        {
            "input_ids": [1, 2, 3, 4],
            "word_ids": [None, 0, 1, None],
            "trained": [True, False, False, True],
            "offset_mapping": [[0, 1], [1, 2], [2, 3], [3, 4]],
            "position_ids": [0, 1, 0, 1],
            "seq_lengths": [2, 2],
        }
    ]
    assert packed.features["input_ids"].feature.dtype == "uint16"
    told = capsys.readouterr().err
    assert "fill 80.00%" in told and "['tags', 'text']" in told


def test_splits_formats_and_transforms():
    dataset = dataset_of(rows_of([3, 2, 3]))
    packed = hfplug.pack(datasets.DatasetDict(train=dataset, test=dataset.select([])), 5)
    assert isinstance(packed, datasets.DatasetDict) and packed.num_rows == {"train": 2, "test": 0}
    assert packed["test"].features == packed["train"].features
    assert hfplug.pack(datasets.Dataset.from_dict({"text": []}), 5).num_rows == 0
    row = hfplug.pack(dataset.with_format("numpy", ["input_ids"]), 8)[0]
    assert row.keys() == {"input_ids", "position_ids", "seq_lengths"}
    assert isinstance(row["input_ids"], np.ndarray)
    shorter = dataset.with_transform(
        lambda batch: {"input_ids": [r[:1] for r in batch["input_ids"]]}
    )
    assert hfplug.pack(shorter, 8)[0]["input_ids"] == [0, 3, 5]


@pytest.mark.parametrize("streamed", [False, True])
def test_what_is_lost_is_told(streamed):
    dataset = dataset_of(rows_of([3, 9, 7]))
    source = dataset.to_iterable_dataset() if streamed else dataset
    with pytest.warns(UserWarning, match="truncated 2 of 3 rows.*lost 6 of 19 ids"):
        list(hfplug.pack(source, 5, overflow="truncate", progress=False))
    with pytest.warns(UserWarning, match="dropped 2 of 3 rows.*lost 16 of 19 ids"):
        list(hfplug.pack(source, 5, overflow="drop"))
    with pytest.raises(ValueError, match="Row 1 has 9 ids"):
        list(hfplug.pack(source, 5, overflow="error"))


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=20), st.booleans())
def test_padding_is_not_packed(shapes, streamed):
    rows = rows_of([length for _, length, _ in shapes])

    def padded(row, number):
        left, length, right = shapes[number]
        row["attention_mask"] = [1] * length
        names = ("input_ids", "labels", "attention_mask")
        return {name: [0] * left + row[name] + [0] * right for name in names}

    dataset = dataset_of(rows).map(padded, with_indices=True, writer_batch_size=7)
    if any(map(sum, shapes)):
        source = (
            dataset.to_iterable_dataset() if streamed else dataset.select(range(len(rows))[::-1])
        )
        expected = naive.concatenate(rows if streamed else rows[::-1], 5)
        assert packed_blocks(source, 5, "concatenate") == expected


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "mask",
    [{"labels": [-100] * 3 + [3]}, {"assistant_masks": [0, 0, 1, 1]}],
    ids=["labels", "mask"],
)
def test_an_answer_is_not_cut_off_from_its_question(streamed, mask):
    dataset = datasets.Dataset.from_list([{"input_ids": [0, 1, 2, 3], **mask}] * 2)
    source = dataset.to_iterable_dataset() if streamed else dataset
    with pytest.raises(ValueError, match="Row 0 has 4 ids.*overflow="):
        list(hfplug.pack(source, 3))
    with pytest.raises(ValueError, match="Row 1 has 4 ids.*best-fit.*overflow="):
        list(hfplug.pack(source, 6, "concatenate"))
    assert len(list(hfplug.pack(source, 6))) == 2
    assert len(list(hfplug.pack(source, 3, overflow="split"))) == 3


def test_labels_that_mask_no_question_are_split_and_may_be_unsigned():
    for labels in (pa.array([[-100, 1, 2]] * 2), pa.array([[0, 1, 2]] * 2, pa.list_(pa.uint16()))):
        dataset = datasets.Dataset(pa.table({"input_ids": [[0, 1, 2]] * 2, "labels": labels}))
        assert hfplug.pack(dataset, 2, "concatenate")[1]["labels"] == [2, -100]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"text": ["a"]}, {}, "needs a column input_ids"),
        ({"input_ids": [[1], None]}, {}, "null in row 1"),
        ({"input_ids": [[1], [2]], "labels": [[1], []]}, {}, "row 1, 'labels' is not as long"),
        ({"input_ids": [[1]] * 3, "weights": [[0.5], None, [1.0]]}, {}, "row 1, 'weights' is not"),
        ({"input_ids": [[1]] * 2, "weights": [[0.5], []]}, {}, "row 1, 'weights' is not"),
        ({"input_ids": [[1, 2, 3]], "attention_mask": [[1, 0, 1]]}, {}, "hides ids in the middle"),
        ({"input_ids": [[1]], "seq_lengths": [[1]]}, {}, "packed already"),
        ({"input_ids": [[1]]}, {"block_size": 0}, "block_size must be"),
        ({"input_ids": [[1]]}, {"block_size": 2.5}, "block_size must be"),
        ({"input_ids": [[1]]}, {"strategy": "bfd"}, "one of 'best-fit', 'concatenate'"),
        ({"input_ids": [[1]]}, {"overflow": "cut"}, "overflow must be"),
    ],
)
def test_what_cannot_be_packed(columns, options, message):
    with pytest.raises(ValueError, match=message):
        hfplug.pack(datasets.Dataset.from_dict(columns), **{"block_size": 4, **options})


def test_rows_that_were_filtered_out_do_not_matter():
    columns = {"input_ids": [None, [1], [2], [3]], "labels": [[0], [], [9], [10]]}
    dataset = datasets.Dataset.from_dict(columns).select([3, 2])
    assert packed_blocks(dataset, 4) == [[[3], [2]]]


def endless():
    for number in itertools.count():
        yield {"input_ids": [number] * 3, "labels": [number + 7] * 3, "text": "abc"}


def test_an_endless_stream():
    packed = hfplug.pack(datasets.IterableDataset.from_generator(endless), 7, "concatenate")
    assert blocks_of(packed.take(2)) == [[[0] * 3, [1] * 3, [2]], [[2] * 2, [3] * 3, [4] * 2]]


def stream_of(rows):
    return datasets.IterableDataset.from_generator(lambda: iter(rows))


@pytest.mark.parametrize(
    "others", [[[1, "a"]], [[], [{"a": 1}, {"a": "x"}]], [[1]] * 250 + [["a"]], [np.zeros((2, 2))]]
)
def test_a_stream_leaves_out_columns_that_arrow_would_refuse(others):
    rows = [{"input_ids": np.arange(3), "spans": np.ones((3, 2), int), "other": o} for o in others]
    block = {"input_ids": [0, 1, 2], "spans": [[1, 1]] * 3, "position_ids": [0, 1, 2]}
    block["seq_lengths"] = [3]
    assert list(hfplug.pack(stream_of(rows), 3)) == [block] * len(rows)


def test_a_stream_names_the_row_whose_labels_do_not_match():
    rows = [{"input_ids": [1, 2], "labels": [1, 2][: 1 + (row != 260)]} for row in range(300)]
    with pytest.raises(ValueError, match="In row 260, 'labels'"):
        list(hfplug.pack(stream_of(rows), 4))
