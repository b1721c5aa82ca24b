"""A run deletes only what is its own, and never calls a wrong output complete."""

import errno
import os
from functools import partial
from unittest.mock import patch

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hfplug
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.storage import locks
from hfplug.errors import OutputError, SourceError
from tests.corpus.write.corpora import save_jsonl, save_parquet
from tests.corpus.write.killing import killed_at
from tests.corpus.write.readers import contents, data_files

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

FOREIGN = [
    "tokens.bin",
    "tokens.parquet",
    "train.parquet",
    "val.bin",
    "shard-1.parquet",
    "shard-0000001.parquet",
    "shard-000000.bin",
    "shard-000040.parquet",
    "train-000000.parquet",
]


@pytest.fixture
def run(source, tiny):
    return partial(hfplug.tokenize, source, tiny, min_shards=2, workers=1)


def plant(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text("mine")


def are_whole(folder, names):
    return all((folder / name).read_text() == "mine" for name in names)


@pytest.mark.parametrize("finished", [False, True])
def test_foreign_files_outlive_reruns_and_overwrites(run, out, finished):
    run(out, world_size=1 if finished else 2)
    plant(out, FOREIGN)
    assert run(out).complete
    assert run(out, format="datatrove", append_eos=False, merge=True, overwrite=True).complete
    assert run(out, min_shards=3, overwrite=True).complete
    assert are_whole(out, FOREIGN) and len(os.listdir(out)) == len(FOREIGN) + 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tokens.parquet", {"merge": True}),
        ("shard-000002.parquet", {"min_shards": 3}),
        ("shard-000000.idx", {"format": "megatron", "append_eos": False}),
        ("val.parquet", {"validation": 0.5, "merge": True}),
    ],
)
def test_a_foreign_file_in_the_way_stops_the_run(run, out, name, options):
    run(out)
    plant(out, [name])
    before = contents(out)
    with pytest.raises(OutputError, match=f"{name} is in the way"):
        run(out, overwrite=True, **options)
    assert contents(out) == before


def test_a_stream_stops_short_of_a_foreign_file(out, tiny):
    run = partial(hfplug.tokenize, tok=tiny, output=out, target_bytes=1, workers=1)
    run(["1"])
    plant(out, ["shard-000003.parquet"])
    assert run(["1"]).complete
    for overwrite in (True, False):
        with pytest.raises(OutputError, match="shard-000003.parquet is in the way"):
            run(list("12345"), overwrite=overwrite)
    assert are_whole(out, ["shard-000003.parquet"])


def test_a_shard_without_a_receipt_is_ours(out, tiny):
    def broken():
        yield from ["1" * 3_000_000] * 2
        raise KeyboardInterrupt

    run = partial(hfplug.tokenize, tok=tiny, output=out, target_bytes=1, workers=1)
    with pytest.raises(KeyboardInterrupt):
        run(broken())
    (out / "__hfplug__/receipts/1").unlink(missing_ok=True)
    (out / "shard-000001.parquet").touch()
    assert run(["1" * 3_000_000]).files == list(out.glob("*.parquet"))


def interrupted_at_the_end(run):
    with (
        patch("hfplug.corpus.write.publish._merge", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        run(merge=True)


def test_a_stream_that_grew_is_shuffled_anew(out, tiny, undisturbed):
    texts = list("0123456789")
    run = partial(hfplug.tokenize, target_bytes=1, shuffle=True, validation=0.4, workers=1)
    interrupted_at_the_end(partial(run, texts[:5], tiny, out))
    assert contents(run(texts, tiny, out).folder) == undisturbed(partial(run, texts, tiny))


def test_a_stream_that_shrank_leaves_no_shard_behind(out, tiny, undisturbed):
    run = partial(hfplug.tokenize, target_bytes=1, workers=1)
    interrupted_at_the_end(partial(run, list("123"), tiny, out))
    (out / "__hfplug__/receipts/1").unlink()  # as in a power cut
    assert contents(run(["1"], tiny, out).folder) == undisturbed(partial(run, ["1"], tiny))


def test_a_foreign_file_beside_the_output_is_still_a_source(tmp_path, tiny):
    save_parquet(tmp_path / "train.parquet", ["1"])
    save_parquet(tmp_path / "shard-1.parquet", ["2"])
    results = [hfplug.tokenize(tmp_path, tiny, tmp_path, merge=True) for _ in range(2)]
    assert [(each.documents, each.written) for each in results] == [(2, 1), (2, 0)]


def linked(path):
    (link := path.parent.parent / "link.parquet").symlink_to(path)
    return link


def as_dataset(path):
    table = pq.read_table(path)
    with datasets.arrow_writer.ArrowWriter(path=str(path)) as writer:
        writer.write_table(table)
        writer.finalize()
    return datasets.Dataset.from_file(str(path))


def as_iterator(path):
    yield from pq.read_table(path)["text"].to_pylist()


@pytest.mark.parametrize(
    "named",
    [lambda path: path.as_uri(), lambda path: path.parent, linked, as_dataset, as_iterator],
)
def test_no_source_is_deleted(out, tiny, named):
    out.mkdir()
    source = named(save_parquet(out / "shard-000003.parquet", ["the only copy"]))
    before = data_files(out)
    with pytest.raises(OutputError, match="named like shards"):
        hfplug.tokenize(source, tiny, out, overwrite=True)
    assert data_files(out) == before


def test_a_shard_that_is_the_source_is_not_deleted(run, out, tiny):
    shard = run(out, keep=["text"]).files[0]
    before = contents(out)
    with pytest.raises(OutputError, match="would replace the source"):
        hfplug.tokenize(linked(shard), tiny, out, overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize("after", [0, 1, 3])
def test_a_source_that_changes_during_the_run_stops_it(tmp_path, out, tiny, after, monkeypatch):
    sources = [save_jsonl(tmp_path / f"{n}.jsonl", ["1"] * 10) for n in range(2)]
    write = ShardWriter.write

    def write_and_change(self, batches, folder, ordinal, shard):
        write(self, batches, folder, ordinal, shard)
        if ordinal == after:
            os.utime(save_jsonl(sources[0], ["2"] * 10), (1, 1))

    monkeypatch.setattr(ShardWriter, "write", write_and_change)
    with pytest.raises(SourceError, match="0.jsonl"):
        hfplug.tokenize(sources, tiny, out, min_shards=4, workers=1)
    assert b'"complete": false' in contents(out)["__hfplug__/manifest.json"]


@pytest.mark.parametrize("validation", [None, 0.5])
def test_an_unfinished_folder_does_not_load(run, out, tmp_path, validation, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    load = partial(datasets.load_dataset, str(out), cache_dir=str(tmp_path / "cache"))
    run(out, world_size=2, validation=validation)
    for attempt in (load, partial(load, streaming=True), partial(pq.read_table, out)):
        with pytest.raises((pa.ArrowInvalid, datasets.exceptions.DatasetGenerationError)):
            attempt()
    documents = run(out, validation=validation).documents
    assert sum(load().num_rows.values()) == len(pq.read_table(out)) == documents


def test_an_unfinished_folder_is_no_source(run, out, tiny):
    run(out, world_size=2, keep=["text"])
    for source in (out, out / "*.parquet"):
        with pytest.raises(SourceError, match="has not finished"):
            hfplug.stats(source, tiny, skip_bad=True)


def test_a_marker_cannot_be_mapped_as_ids(run, out):
    run(out, format="nanogpt", eos_token="$", world_size=2)
    with pytest.raises(ValueError, match="not a multiple"):
        np.memmap(min(out.glob("*.bin")), np.uint16, "r")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_requeued_job_goes_on_without_flock(run, out, undisturbed, monkeypatch, code):
    def refuse(*args):
        raise OSError(code, os.strerror(code))

    run = partial(run, merge=True)
    expected = undisturbed(run)["tokens.parquet"]
    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(locks, "_LEASE", 0.3)
    left = set()
    for step in (1, 12):
        assert killed_at(step, partial(run, out, rank=0, world_size=2))
        for lease in out.rglob("*.lease"):  # as if it had run on another machine
            lease.write_text(lease.read_text().replace(os.uname().nodename, "elsewhere"))
            left.add(lease.name)
    assert left == {"gate.lease", "0-of-2.lease"}
    assert [run(out, rank=rank, world_size=2).complete for rank in (0, 1)] == [False, True]
    assert contents(out)["tokens.parquet"] == expected
