"""A corpus that gets new files, or is moved, copied or touched."""

import json
import os
import shutil
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hfplug
from hfplug.cli.main import main
from hfplug.errors import OutputError, SourceError
from tests.corpus.write.corpora import numbers_in, save_numbers
from tests.corpus.write.readers import contents, data_files, read_folder, snapshot
from tests.references import tokenizer_path


@pytest.fixture
def data(tmp_path):
    save_numbers(tmp_path / "data/en/b.jsonl", range(100, 140))
    save_numbers(tmp_path / "data/fr/b.jsonl", range(140, 180))
    return tmp_path / "data"


@pytest.fixture
def run(tiny, out):
    return partial(hfplug.tokenize, tok=tiny, output=out, eos_token="$", min_shards=3, workers=1)


def test_new_rows_come_after_the_old_ones(run, data, out):
    run(data)
    before = snapshot(out)
    save_numbers(data / "a.jsonl", range(180, 200))
    with pytest.raises(OutputError, match="a.jsonl is new.*`update=True`"):
        run(data)
    assert snapshot(out) == before
    result = run(data, update=True)
    assert (result.complete, result.written, result.documents) == (True, 3, 100)
    assert before.items() < snapshot(out).items()
    assert numbers_in(read_folder(out, "parquet")) == list(range(100, 200))
    assert run(data).written == run(data, update=True).written == 0


@pytest.mark.parametrize("format", ["parquet", "megatron", "datatrove"])
def test_a_merged_output_grows_into_that_of_one_run(run, data, out, tmp_path, format):
    run = partial(run, format=format, validation=0.3)
    run(data, merge=True)
    save_numbers(data / "z.jsonl", range(180, 200))
    assert run(data, update=True).written == 3
    whole = run(data, output=tmp_path / "whole", merge=True).folder
    assert data_files(out).keys() == data_files(whole).keys()
    assert read_folder(out, format) == read_folder(whole, format)


def test_blocks_leave_less_than_one_block_after_each_update(run, data, out):
    run = partial(run, block_size=7)
    run(data)
    for start in (180, 183, 186):
        before = snapshot(out)
        save_numbers(data / f"{start}.jsonl", range(start, start + 3))
        result, ids = run(data, update=True), 4 * (start + 3 - 100)
        assert (result.blocks, result.dropped) == divmod(ids, 7)
        assert before.items() <= snapshot(out).items()
    expected = contents(out)
    for path in out.glob("*.parquet"):
        path.unlink()
    assert run(data).complete and contents(out) == expected


def test_an_update_of_a_shuffle_says_what_it_shuffled(data, out, capsys):
    words = ["tokenize", str(data), "-t", str(tokenizer_path("gpt2")), "-o", str(out), "--shuffle"]
    assert main(words) == 0 and "among themselves" not in capsys.readouterr().out
    save_numbers(data / "a.jsonl", range(180, 200))
    assert main(words) == 2 and "--update" in capsys.readouterr().err
    assert main([*words, "--update"]) == 0
    assert "shuffled only among themselves. hfplug mix" in capsys.readouterr().out


@pytest.mark.parametrize("update", [False, True])
def test_a_changed_or_missing_old_file_stops_the_run(run, data, out, update):
    run(data)
    before = contents(out)
    save_numbers(data / "en/a.jsonl", range(180, 200))
    for numbers in (range(240, 280), range(140, 181)):
        save_numbers(data / "fr/b.jsonl", numbers)
        with pytest.raises(OutputError, match="fr/b.jsonl has changed"):
            run(data, update=update)
    (data / "fr/b.jsonl").unlink()
    for _ in range(2):
        with pytest.raises(OutputError, match="fr/b.jsonl.* is gone"):
            run(data, update=update)
        save_numbers(data / "of the same size.jsonl", range(240, 280))
    assert contents(out) == before


def test_an_update_that_met_a_bad_file_is_planned_anew(run, data, out):
    run(data)
    before = snapshot(out)
    new = save_numbers(data / "new.jsonl", range(180, 200))
    new.write_text(new.read_text() + "{broken\n")
    with pytest.raises(SourceError, match="line 21"):
        run(data, update=True)
    assert (out / "UNFINISHED.parquet").exists() and len(data_files(out)) > len(before)
    new.unlink()
    with pytest.raises(OutputError, match="new.jsonl is gone.*`update=True`"):
        run(data)
    assert run(data, update=True).complete and snapshot(out) == before


def test_ranks_share_an_update_even_of_an_unfinished_folder(run, data, out):
    run(data, rank=0, world_size=2)
    save_numbers(data / "a.jsonl", range(180, 200))
    results = [run(data, update=True, rank=rank, world_size=2) for rank in (1, 0)]
    assert [(each.complete, each.written) for each in results] == [(False, 3), (True, 1)]
    assert numbers_in(read_folder(out, "parquet")) == list(range(100, 200))


@pytest.mark.parametrize("options", [{"world_size": 2}, {"shuffle": True, "merge": True}])
@pytest.mark.parametrize("change", ["moved", "copied", "touched", "renamed"])
def test_the_same_text_elsewhere_resumes(run, data, out, tmp_path, change, options):
    first = run(data, **options)
    before, options = snapshot(out), options | {"world_size": 1}
    if change == "touched":
        os.utime(data / "en/b.jsonl", (1, 1))
    elif change == "renamed":
        (data / "en/b.jsonl").rename(data / "z.jsonl")
    else:
        data = (shutil.move if change == "moved" else shutil.copytree)(data, tmp_path / "there")
    assert run(data, **options).written == (0 if first.complete else 1)
    assert all(snapshot(out)[name] == before[name] for name in before if "UNFINISHED" not in name)
    assert sorted(numbers_in(read_folder(out, "parquet"))) == list(range(100, 180))
    sources = json.loads((out / "__hfplug__/manifest.json").read_bytes())["sources"]
    assert all(os.path.exists(source["name"]) for source in sources)
    assert run(data, **options).written == 0


def test_the_one_changed_file_of_a_copy_is_named(run, data, tmp_path):
    run(data)
    copy = shutil.copytree(data, tmp_path / "copy")
    save_numbers(copy / "fr/b.jsonl", [*range(140, 179), 999])
    with pytest.raises(OutputError, match="copy/fr/b.jsonl has changed"):
        run(copy)
    assert run(copy, overwrite=True).written == 3


@pytest.mark.parametrize(
    ("before", "after"),
    [([1, None], [None, 1]), (["ab", "c"], ["a", "bc"]), ([[1], [2]], [[2], [1]])],
)
def test_a_change_in_a_kept_column_is_found(run, tmp_path, before, after):
    def save(values):
        pq.write_table(pa.table({"text": ["1", "2"], "id": values}), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    run(save(before), keep="id")
    assert run(save(before), keep="id").written == 0
    with pytest.raises(OutputError, match="a.parquet has changed"):
        run(save(after), keep="id")


def test_a_new_file_cannot_change_the_type_of_a_kept_column(run, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "a.jsonl").write_text('{"text": "1", "id": 1}\n')
    run(data, keep="id")
    (data / "b.jsonl").write_text('{"text": "2", "id": 0.5}\n')
    with pytest.raises(OutputError, match="kept columns of other types"):
        run(data, keep="id", update=True)
