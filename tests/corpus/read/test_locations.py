import json
import os
import pickle
import zipfile
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pytest

import hfplug
from hfplug.cli.main import main
from hfplug.errors import SourceError
from tests import references
from tests.corpus.read.writing import WRITERS, measured, parts_of, read, write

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
        read(tmp_path)
    assert read(f"{tmp_path}/**/*.jsonl") == TEXTS[1:3]
    assert read([readme, tmp_path / "a[1].csv"]) == ["hello", ""]


def test_a_folder_with_no_data_files_is_text(tmp_path):
    write(tmp_path / "a.py", "pass")
    assert read(tmp_path) == ["pass"]


def test_identity_changes_with_the_file(tmp_path):
    path = write(tmp_path / "a.txt", "one")
    before = hfplug.plan_shards(path).dataset
    assert hfplug.plan_shards(path).dataset == before
    os.utime(write(path, "two"), (1, 1))
    assert hfplug.plan_shards(path).dataset != before


def test_python_objects(dataset):
    untyped = datasets.IterableDataset.from_generator(lambda: iter(RECORDS))
    sources = [TEXTS, iter(TEXTS), RECORDS, pa.array(TEXTS), pd.Series(TEXTS), {"text": TEXTS}]
    sources += [pd.DataFrame(RECORDS), dataset, dataset["text"], dataset.with_format("numpy")]
    for source in [*sources, dataset.to_iterable_dataset(4), untyped]:
        assert read(source, 5000) == TEXTS
    assert read(pd.Series(["a", None])) == read(["a", None]) == ["a", None]
    assert read([]) == read(dataset.select([])) == []


def test_a_list_of_file_names_is_not_counted_as_texts(tmp_path):
    name = str(write(tmp_path / "a.txt", "one"))
    for names in ([name], [name, str(tmp_path)], [f"{tmp_path}/*.txt"]):
        with pytest.raises(SourceError, match=r"pathlib.Path.*iter\(names\)"):
            read(names)
        assert read(iter(names)) == names


@pytest.mark.parametrize(
    "other", ["data/a.jsonl", "data/**/**/*.jsonl", "link.jsonl", "data/../data"]
)
def test_a_file_that_two_sources_reach_is_read_once(tmp_path, other):
    path = write(tmp_path / "data/a.jsonl", RECORDS[1:3])
    (tmp_path / "link.jsonl").symlink_to(path)
    copy = write(tmp_path / "copy.jsonl", RECORDS[1:3])
    second = tmp_path / other
    assert read([path.parent, second]) == read([second, path.parent]) == TEXTS[1:3]
    assert read([second, copy]) == TEXTS[1:3] * 2


def test_a_url_and_a_path_reach_one_file(tmp_path, capsys):
    path = write(tmp_path / "a.jsonl", RECORDS)
    assert (
        main(["count", str(path), tmp_path.as_uri(), "-t", references.HUB["gpt2"], "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["documents"] == len(TEXTS)


def test_files_of_one_name_in_two_archives(tmp_path):
    for name in ("one", "two"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("a.txt", "same")
    urls = [f"zip://a.txt::{tmp_path}/{name}.zip" for name in ("one", "two", "one")]
    assert read(list(map(Path, urls))) == ["same"] * 2


def test_a_split_that_an_object_lacks_is_refused(dataset):
    with pytest.raises(SourceError, match="Dataset has no splits"):
        read(dataset, split="test")
    assert read(datasets.Dataset.from_list(RECORDS, split="test"), split="test") == TEXTS


def test_a_generator_may_reuse_its_record():
    def records():
        record = {}
        for record["text"] in TEXTS:
            yield record

    assert read(records()) == TEXTS


def test_a_shuffled_dataset_keeps_its_order_and_travels_by_range(dataset):
    shuffled = dataset.shuffle(seed=1)
    assert read(shuffled, 500) == list(shuffled["text"])
    first = parts_of(shuffled)[0].split(500)[0]
    assert len(pickle.loads(pickle.dumps(first)).source.dataset) == first.documents < len(TEXTS)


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
    assert parts_of("someone/corpus")[0].is_stream == (suffix == "csv")
    assert list(measured("someone/corpus").by_source) == ["someone/corpus"]
