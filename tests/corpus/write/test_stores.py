"""Output to moto's S3 server on loopback, and to a store whose uploads are not atomic."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import fsspec
import pytest

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.storage.store import StoreFolder
from hfplug.corpus.write.stored import open_output
from hfplug.errors import OutputError
from tests.corpus.write.readers import contents
from tests.corpus.write.s3 import BUCKET, s3_server


@pytest.fixture(scope="module")
def s3():
    for name in ("s3fs", "moto", "flask_cors"):
        pytest.importorskip(name)
    with s3_server() as store:
        yield store


@pytest.fixture
def url(s3):
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def run(source, tiny):
    return partial(hfplug.tokenize, source, tiny, eos_token="$", min_shards=3, workers=1)


def stored(url):
    store, root = fsspec.url_to_fs(url)
    store.invalidate_cache()
    return {path.removeprefix(f"{root}/"): store.cat_file(path) for path in store.find(root)}


def without_lock(files):
    return {name: data for name, data in files.items() if not name.endswith(".lock")}


@pytest.mark.parametrize(
    "options",
    [{"workers": 2}, {"format": "megatron", "shuffle": True, "block_size": 4, "merge": True}],
)
def test_s3_gets_the_bytes_of_a_local_folder(run, url, undisturbed, options):
    run = partial(run, **options)
    assert not run(url, rank=1, world_size=2).complete
    assert any("UNFINISHED" in name for name in stored(url))
    result = run(url, rank=0, world_size=2)
    assert stored(url) == without_lock(undisturbed(run))
    assert result.folder == url and result.files[0].startswith(f"{url}/")
    assert run(url).written == 0 and b"made-up" not in b"".join(stored(url).values())


def test_a_mix_reads_and_writes_s3(run, url, out, tmp_path, capsys):
    run(f"{url}/first", merge=True)
    hfplug.mix(f"{url}/first", f"{url}/mixed", format="llmc", workers=1)
    local = hfplug.mix(run(out).folder, tmp_path / "mixed", format="llmc", workers=1)
    assert stored(f"{url}/mixed")["shard-000000.bin"] == local.files[0].read_bytes()


def test_an_output_in_s3_never_replaces_its_source(run, url, tiny):
    shard = run(url, keep=["text"]).files[0]
    before = stored(url)
    for source in (shard, f"{url}/"):
        with pytest.raises(OutputError, match="would replace the source"):
            hfplug.tokenize(source, tiny, url, overwrite=True)
    with pytest.raises(OutputError, match="would replace the source"):
        hfplug.mix(url, url.replace("s3:", "s3a:"), overwrite=True)
    assert stored(url) == before


def test_a_folder_is_the_same_under_a_url(run, out, tiny):
    shard, url = run(out, keep=["text"]).files[0], f"local://{out}"
    before = contents(out)
    for attempt in (partial(hfplug.tokenize, shard, tiny), partial(hfplug.mix, out)):
        with pytest.raises(OutputError, match="would replace the source"):
            attempt(url, overwrite=True)
    assert contents(out) == before


def test_a_missing_bucket_is_named_and_not_made(run, s3):
    with pytest.raises(OSError, match="s3://missing/out.*Check the URL"):
        run("s3://missing/out")
    assert not s3.exists("missing")


def test_the_next_shard_is_encoded_during_an_upload(run, url, s3, monkeypatch):
    began = [threading.Event() for _ in range(3)]
    write, put_file = ShardWriter.write, s3.put_file
    on_disk = []

    def noting(self, batches, folder, ordinal, shard):
        began[ordinal].set()
        on_disk.append(len(list(folder.parent.glob("*/shard-*.parquet"))))
        write(self, batches, folder, ordinal, shard)

    def waiting(path, target):
        if target.endswith(("000000.parquet", "000001.parquet")):
            assert began[int(target[-9]) + 1].wait(30)
        put_file(path, target)

    monkeypatch.setattr(ShardWriter, "write", noting)
    monkeypatch.setattr("fsspec.url_to_fs", lambda _: (s3, url.removeprefix("s3://")))
    monkeypatch.setattr(s3, "put_file", waiting)
    assert run(url).complete and max(on_disk) <= 1


@pytest.fixture
def memory():
    yield (url := f"memory://{uuid.uuid4().hex}")
    store, root = fsspec.url_to_fs(url)
    store.rm(root, recursive=True)


def test_a_name_that_matches_another_folder_is_refused(run, memory):
    before = stored(run(f"{memory}/set1").folder)
    for name in ("set[1]", "set*"):
        with pytest.raises(OutputError, match="as a pattern"):
            run(f"{memory}/{name}", overwrite=True)
    assert stored(f"{memory}/set1") == before


def test_a_url_may_end_like_a_weight(run, memory, out):
    tokens = run(url := f"{memory}/year=2024").tokens
    assert main(["mix", url, "-o", str(out), "--workers=1"]) == 0
    assert open_output(out).manifest.totals["tokens"] == tokens


def test_an_interrupted_upload_never_looks_like_a_shard(run, memory, undisturbed, monkeypatch):
    expected, kind = without_lock(undisturbed(run)), type(fsspec.filesystem("memory"))

    def breaking(self, path, target):
        data = Path(path).read_bytes()
        is_cut = data == expected["shard-000001.parquet"]
        self.pipe_file(target, data[:10] if is_cut else data)
        if is_cut:
            raise ConnectionResetError("the line went dead")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="line went dead.*resumes"):
        patched.setattr(kind, "put_file", breaking)
        run(memory)
    assert [name for name in stored(memory) if name.startswith("shard")] == ["shard-000000.parquet"]
    assert run(memory).written == 2 and stored(memory) == expected


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "merge": True}])
def test_ranks_at_the_same_time_need_no_lock(run, out, undisturbed, options):
    """Not in `memory://`, whose readers of a file share one position."""
    run, url = partial(run, min_shards=6, **options), f"local://{out}"
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda rank: run(url, rank=rank, world_size=3), range(3)))
    assert any(result.complete for result in results)
    assert contents(out) == without_lock(undisturbed(run))


def test_a_rank_that_merges_too_late_undoes_nothing(run, out, undisturbed, monkeypatch):
    run, url = partial(run, merge=True), f"local://{out}"
    expected, write = without_lock(undisturbed(run)), StoreFolder.write

    def let_another_finish(self, name, data, **options):
        if name.endswith("merging"):
            monkeypatch.setattr(StoreFolder, "write", write)
            assert run(url).complete
        write(self, name, data, **options)

    monkeypatch.setattr(StoreFolder, "write", let_another_finish)
    assert run(url).complete and contents(out) == expected


@pytest.mark.parametrize("options", [{"shuffle": True}, {"merge": True}])
def test_a_damaged_download_is_never_used(run, out, undisturbed, options):
    run, url = partial(run, format="nanogpt", **options), f"local://{out}"
    run(url, world_size=2)
    damaged = min([*out.rglob("*.arrow"), *out.glob("shard-*")])
    damaged.write_bytes(damaged.read_bytes()[::-1])
    with pytest.raises(OutputError, match="another checksum"):
        run(url)
    damaged.unlink()
    assert run(url).complete and contents(out) == without_lock(undisturbed(run))


def test_a_run_stops_once_another_job_has_the_folder(run, memory, undisturbed, monkeypatch):
    other = partial(run, format="megatron", overwrite=True)
    expected, write = without_lock(undisturbed(other)), ShardWriter.write

    def interfere_and_write(*args):
        monkeypatch.setattr(ShardWriter, "write", write)
        other(memory)
        write(*args)

    monkeypatch.setattr(ShardWriter, "write", interfere_and_write)
    with pytest.raises(OutputError, match="format was 'megatron'"):
        run(memory, overwrite=True)
    assert stored(memory) == expected


def test_a_stream_and_a_url_given_as_a_path(memory, gpt2, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = hfplug.tokenize(["one", "two"], gpt2, Path(memory), target_bytes=1, workers=1)
    assert result.files == [f"{memory}/shard-00000{n}.parquet" for n in range(2)]
    assert not contents(tmp_path)
    assert main(["mix", memory, "-o", (tmp_path / "a b").as_uri(), "--workers=1"]) == 0
    assert (tmp_path / "a b/shard-000000.parquet").exists()
