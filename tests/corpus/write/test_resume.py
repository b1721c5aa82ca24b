import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import filelock
import pytest

import hfplug
from hfplug.corpus.names import STATE, SUFFIXES
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.storage.locks import FileLocks
from hfplug.errors import OutputError
from tests.corpus.write.corpora import TEXTS, save_jsonl
from tests.corpus.write.killing import killed_at
from tests.corpus.write.readers import contents, data_files, read_folder
from tests.references import reference_ids

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture
def run(source, gpt2):
    return partial(hfplug.tokenize, source, gpt2, format="megatron", min_shards=4, workers=1)


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "validation": 0.5, "block_size": 3}])
def test_a_kill_at_any_step_of_an_overwrite_and_a_merge(
    source, out, tmp_path, undisturbed, tiny, options
):
    run = partial(hfplug.tokenize, source, tiny, workers=1)
    new = partial(
        run, format="megatron", eos_token="$", min_shards=2, merge=True, overwrite=True, **options
    )
    expected = undisturbed(new)
    old = run(tmp_path / "old", format="nanogpt", min_shards=2, append_eos=False).folder
    shards = contents(new(tmp_path / "shards", merge=False).folder)
    whole = {*expected.values(), *contents(old).values(), *shards.values()}
    for step in count(0, 4 if options else 1):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(old, out)
        if not killed_at(step, partial(new, out)):
            break
        assert whole.issuperset(data_files(out).values())
        new(out)
        assert contents(out) == expected
    assert step > 15


@pytest.mark.parametrize("format", FORMATS)
def test_only_damaged_shards_are_written_again(run, out, format):
    first = run(out, format=format)
    expected = contents(out)
    assert (first.written, run(out, format=format).written) == (4, 0)
    step = len(SUFFIXES[format])
    cut, flipped, gone = first.files[0], first.files[2 * step - 1], first.files[2 * step]
    os.truncate(cut, 10)
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"?")
    gone.unlink()
    assert run(out, format=format).written == 3
    assert contents(out) == expected


def test_a_merged_file_is_kept_or_mended(run, out):
    run(out)
    merged = run(out, merge=True)
    expected = contents(out)
    assert (merged.written, run(out).written, contents(out)) == (0, 0, expected)
    merged.files[0].write_bytes(merged.files[0].read_bytes()[::-1])
    assert (run(out, merge=True).written, contents(out)) == (4, expected)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("format", ["parquet", "megatron"])
def test_a_full_disk(run, source, out, undisturbed, format, shuffle):
    save_jsonl(source, [" ".join(map(str, range(n, n + 3000))) for n in range(0, 24000, 3000)])
    run = partial(run, format=format, merge=True, shuffle=shuffle)
    expected = undisturbed(run)
    merged = max(map(len, expected.values()))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in (100, merged // 8, merged - 1):  # for the manifest, a shard, and the merged file
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            with pytest.raises(OSError, match="make room and run the same command again"):
                run(out)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert not [name for name in contents(out) if "runs" in name and ".lock" not in name]
    assert run(out).written == 0 or shuffle  # a spill is larger than the merged file
    assert contents(out) == expected


def test_other_output_is_refused_and_kept(run, out, source, bert):
    run(out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)

    def refuse(message, attempt=run, **options):
        with pytest.raises(OutputError, match=f"{message}.*overwrite=True"):
            attempt(out, **options)
        assert contents(out) == before

    refuse("another tokenizer", partial(hfplug.tokenize, source, bert))
    refuse("format was 'megatron' and is now 'nanogpt'", format="nanogpt")
    refuse("eos_id was 50256", append_eos=False)
    refuse("skip_bad was the default and is now True", skip_bad=True)
    refuse("min_shards was 4", min_shards=2)
    save_jsonl(source, TEXTS[::-1])
    refuse("texts.jsonl has changed")
    run(out, format="parquet", min_shards=1, overwrite=True)
    assert sorted(os.listdir(out)) == ["__hfplug__", "notes.txt", "shard-000000.parquet"]
    assert read_folder(out, "parquet") == reference_ids("gpt2", TEXTS[::-1])


@pytest.mark.parametrize("text", [None, "", "[]", '{"version": 4}'])
def test_shards_without_a_readable_manifest_are_refused(run, out, text):
    run(out)
    manifest = out / "__hfplug__" / "manifest.json"
    manifest.unlink() if text is None else manifest.write_text(text)
    before = contents(out)
    for overwrite in (False, True):
        with pytest.raises(OutputError, match="manifest"):
            run(out, overwrite=overwrite)
    assert contents(out) == before
    for path in out.glob("shard-*"):
        path.unlink()
    assert run(out, overwrite=True).written == 4


def test_ranks_divide_the_plan(run, out, undisturbed):
    run(out, format="parquet")
    job = partial(run, merge=True, overwrite=True)
    results = [job(out, rank=rank, world_size=5) for rank in (4, 3, 0, 2, 1)]
    assert [result.written for result in results] == [0, 1, 1, 1, 1]
    assert [result.complete for result in results] == [False] * 4 + [True]
    assert contents(out) == undisturbed(job)


@pytest.mark.parametrize("options", [{}, {"merge": True}, {"shuffle": True}])
def test_runs_at_the_same_time(run, out, undisturbed, options):
    job = partial(run, min_shards=12, **options)
    ranks = [(0, 1), (0, 1), (0, 2), (1, 2), (2, 3)]
    with ThreadPoolExecutor(len(ranks)) as threads:
        results = list(threads.map(lambda r: job(out, rank=r[0], world_size=r[1]), ranks))
    assert results[0].complete and results[1].complete
    assert contents(out) == undisturbed(job)


def test_a_run_waits_for_its_twin_which_then_removes_the_locks(run, out, undisturbed, monkeypatch):
    expected = undisturbed(run)
    run(out)
    (runs := out / STATE / "runs").mkdir()
    twin = filelock.FileLock(runs / "0-of-1.lock")
    twin.acquire()
    wait, open_file = FileLocks.wait_for_rank, os.open

    def finish_and_open(path, *args, **options):
        if twin.is_locked and str(path).endswith("0-of-1.lock"):
            twin.release()
            shutil.rmtree(runs)
        return open_file(path, *args, **options)

    def wait_while_it_finishes(*args):
        monkeypatch.setattr(os, "open", finish_and_open)
        wait(*args)

    monkeypatch.setattr(FileLocks, "wait_for_rank", wait_while_it_finishes)
    assert run(out).complete and not twin.is_locked
    assert contents(out) == expected


def test_a_running_job_is_not_overwritten(run, out, undisturbed, monkeypatch):
    expected = undisturbed(run)
    monkeypatch.setattr("hfplug.corpus.write.storage.locks._PATIENCE", 0)
    write = ShardWriter.write

    def interfere_and_write(*args):
        with ThreadPoolExecutor(1) as other, pytest.raises(OutputError, match="Another run"):
            other.submit(run, out, format="parquet", overwrite=True).result()
        return write(*args)

    monkeypatch.setattr(ShardWriter, "write", interfere_and_write)
    assert contents(run(out).folder) == expected


def test_a_stream_resumes_if_it_is_the_same(out, gpt2, undisturbed, monkeypatch):
    monkeypatch.setattr("hfplug.corpus.read.batch.BATCH_ROWS", 7)
    texts = [f"text {n}" for n in range(100, 140)]

    def run(folder, texts=texts, **options):
        return hfplug.tokenize(iter(texts), gpt2, folder, target_bytes=40, workers=1, **options)

    def broken():
        yield from texts[:20]
        raise KeyboardInterrupt

    expected = undisturbed(run)
    with pytest.raises(KeyboardInterrupt):
        run(out, broken())
    assert 0 < run(out).written < 8
    for other in (texts[:-1], texts[:5], [*texts, "more"], ["text 101", *texts[1:]]):
        with pytest.raises(OutputError, match="a stream with other documents"):
            run(out, other)
    assert (run(out).written, contents(out)) == (0, expected)
    assert run(out, ["a"], overwrite=True).documents == 1
