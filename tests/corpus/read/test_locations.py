import os
import pickle

import datasets
import pandas as pd
import pyarrow as pa
import pytest

from hfplug.corpus.read import open_corpus
from hfplug.errors import SourceError
from tests.corpus.read.writing import WRITERS, read, write

TEXTS = [f"document {index} " * index for index in range(40)]
RECORDS = [{"text": text, "n": 1} for text in TEXTS]


@pytest.fixture
def dataset():
    return datasets.Dataset.from_list(RECORDS)


@pytest.mark.filterwarnings("ignore:left out 1 file")
def test_folders_and_globs_are_read_in_order_of_name(tmp_path):
    write(tmp_path / "b" / "deep.jsonl", RECORDS[1:3])
    write(tmp_path / "a[1].csv", RECORDS[:1])
    write(tmp_path / ".cache" / "x.jsonl", RECORDS)
    readme = write(tmp_path / "README.md", "hello")
    assert read(tmp_path) == read(str(tmp_path)) == TEXTS[:3]
    with pytest.warns(UserWarning, match=f"left out 1 file.*: {readme}. "):
        open_corpus(tmp_path)
    assert read(f"{tmp_path}/**/*.jsonl") == TEXTS[1:3]
    assert read([readme, tmp_path / "a[1].csv"]) == ["hello", ""]


def test_a_folder_with_no_data_files_is_text(tmp_path):
    write(tmp_path / "a.py", "pass")
    assert read(tmp_path) == ["pass"]


def test_identity_changes_with_the_file(tmp_path):
    path = write(tmp_path / "a.txt", "one")
    before = open_corpus(path).parts[0].identity
    assert open_corpus(path).parts[0].identity == before
    os.utime(write(path, "two"), (1, 1))
    assert open_corpus(path).parts[0].identity != before


def test_python_objects(dataset):
    untyped = datasets.IterableDataset.from_generator(lambda: iter(RECORDS))
    sources = [TEXTS, iter(TEXTS), RECORDS, pa.array(TEXTS), pd.Series(TEXTS), {"text": TEXTS}]
    sources += [pd.DataFrame(RECORDS), dataset, dataset["text"], dataset.with_format("numpy")]
    for source in [*sources, dataset.to_iterable_dataset(4), untyped]:
        assert read(source, 500) == TEXTS
    assert read(pd.Series(["a", None])) == read(["a", None]) == ["a", None]
    assert read([]) == read(dataset.select([])) == []


def test_a_list_of_file_names_is_not_counted_in_silence(tmp_path):
    name = str(write(tmp_path / "a.txt", "one"))
    with pytest.warns(UserWarning, match="pathlib.Path"):
        assert read([name]) == [name]


def test_a_shuffled_dataset_keeps_its_order_and_travels_by_range(dataset):
    shuffled = dataset.shuffle(seed=1)
    assert read(shuffled, 500) == list(shuffled["text"])
    first = open_corpus(shuffled).runs(500)[0][0]
    assert len(pickle.loads(pickle.dumps(first)).dataset) == first.documents < len(TEXTS)


def test_saved_datasets(tmp_path, dataset):
    splits = datasets.DatasetDict(train=dataset, test=dataset.select([5]))
    splits.save_to_disk(tmp_path, num_shards={"train": 3, "test": 1})
    write(tmp_path / "train" / "cache-0.arrow", RECORDS)
    for source in (splits, tmp_path, datasets.load_from_disk(tmp_path), tmp_path.as_uri()):
        assert read(source, 500) == [*TEXTS, TEXTS[5]]
        assert read(source, split="test") == [TEXTS[5]]
        with pytest.raises(SourceError, match="no split 'dev'.*train, test"):
            read(source, split="dev")
    assert read(tmp_path / "train") == TEXTS


@pytest.mark.parametrize("suffix", WRITERS)
def test_fsspec_urls(tmp_path, suffix):
    write(tmp_path / f"a.{suffix}", RECORDS)
    write(tmp_path / f"b.{suffix}.gz", RECORDS)
    assert read(tmp_path.as_uri(), 900) == read(f"{tmp_path.as_uri()}/*.{suffix}*") == TEXTS * 2


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_hub_datasets(tmp_path, monkeypatch, suffix):
    write(tmp_path / "repo" / f"train.{suffix}", RECORDS[1:])
    write(tmp_path / "repo" / f"test.{suffix}", RECORDS[1:2])
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    builder = datasets.load_dataset_builder(str(tmp_path / "repo"), cache_dir=str(tmp_path / "c"))
    monkeypatch.setattr(datasets, "load_dataset_builder", lambda name, subset: builder)
    assert read("someone/corpus") == TEXTS[1:] + TEXTS[1:2]
    assert read("someone/corpus", split="test") == TEXTS[1:2]
    assert open_corpus("someone/corpus").one_shot == (suffix == "csv")
