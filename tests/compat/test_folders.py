"""A release's output folders stay finished or resume, and its plans are still followed."""

import json
import shutil
from itertools import accumulate, chain

import numpy as np
import pyarrow.parquet as pq
import pytest

import hfplug
from tests.compat import cases
from tests.compat.relocation import copy_folder, copy_plan
from tests.corpus.write.corpora import save_jsonl
from tests.corpus.write.readers import contents, read_folder, snapshot

EOS = 1
TOKENIZER = str(cases.V1 / "tokenizer")


def folders(*states, sources=None):
    chosen = [c for c in cases.FOLDERS if c.state in states and c.source in (sources or c.source)]
    return pytest.mark.parametrize("case", chosen, ids=str)


@pytest.fixture
def folder(case, tmp_path, corpus, server):
    return copy_folder(case, tmp_path / "tokens", corpus, server)


@pytest.fixture
def run(case, folder, corpus, server):
    return lambda tok=TOKENIZER, **more: cases.tokenize(case, tok, folder, corpus, server, **more)


def expected_rows(case, reference, new):
    texts = cases.TEXTS
    if case.source == "chat":
        texts = [f"<s>user: {text}</s>assistant: on</s>" for text in texts]
    rows = [reference.encode(t, add_special_tokens=case.source != "chat").ids for t in texts]
    # Only a folder that the release began gives a second end-of-text id to a chat.
    if case.format == "parquet" or (new and case.source == "chat"):
        return rows
    return [[*row, EOS] for row in rows]


def assert_whole(output, case, reference, new=False):
    """Read the files as a trainer would."""
    rows = expected_rows(case, reference, new)
    lengths = [len(row) for row in rows]
    assert (output.complete, output.documents, output.tokens) == (True, len(rows), sum(lengths))
    assert set(output.files) == {path for path in output.folder.iterdir() if path.is_file()}

    def files(suffix):
        return [path for path in output.files if path.suffix == suffix]

    if case.format == "parquet":
        tables = map(pq.read_table, files(".parquet"))
        assert [row for table in tables for row in table["input_ids"].to_pylist()] == rows
        return
    flat = np.concatenate([np.fromfile(path, "<u2") for path in files(".bin") + files(".ds")])
    assert flat.tolist() == list(chain.from_iterable(rows))
    if case.format == "megatron":
        found = []
        for path in files(".idx"):
            (count,) = np.fromfile(path, "<u8", 1, offset=18)
            found += np.fromfile(path, "<i4", int(count), offset=34).tolist()
        assert found == lengths
    if case.format == "datatrove":
        sizes = (np.diff(np.fromfile(path, "<i8"), prepend=0) for path in files(".index"))
        assert np.concatenate(list(sizes)).cumsum().tolist() == list(accumulate(lengths))


@folders("finished", "merged")
def test_a_finished_folder_stays_finished(case, folder, run, reference):
    before = snapshot(folder)
    for _ in range(2):  # the first run may bring the manifest up to date
        output = run()
        assert (output.written, output.shards) == (0, cases.SHARDS)
        assert snapshot(folder) == before
        assert_whole(output, case, reference)


@folders("half")
def test_a_half_finished_folder_resumes(case, folder, run, reference):
    before = snapshot(folder)
    output = run()
    assert output.written == (2 if case.source == "stream" else 1)
    assert before.items() <= snapshot(folder).items()
    assert_whole(output, case, reference)
    assert run().written == 0


@folders("half", "finished", sources=("file", "signed"))
def test_a_folder_merges(case, run, reference):
    output = run(merge=True)
    assert {path.name.partition(".")[0] for path in output.files} == {"tokens"}
    assert_whole(output, case, reference)
    assert run(merge=True).written == 0


@pytest.mark.parametrize(
    "case", [cases.Folder("file", f, "finished") for f in cases.FORMATS], ids=str
)
def test_a_lost_shard_is_written_again(case, folder, run, reference):
    for path in folder.glob("shard-000001.*"):
        path.unlink()
    output = run(id_bytes=2)
    assert output.written == 1
    assert_whole(output, case, reference)
    assert_whole(run(merge=True), case, reference)


@folders("half", "finished", "merged", sources=["file"])
def test_a_folder_is_updated(case, run, folder, corpus, tmp_path, reference):
    more = save_jsonl(tmp_path / "more.jsonl", ["the end"])
    before = snapshot(folder)
    options = {"format": case.format, "min_shards": cases.SHARDS, "workers": 1, "update": True}
    output = hfplug.tokenize([corpus, more], TOKENIZER, folder, **options)
    rows = expected_rows(case, reference, new=False)
    assert (output.complete, output.tokens) == (True, sum(map(len, [*rows, rows[-1]])))
    assert case.state == "merged" or before.items() < snapshot(folder).items()
    assert case.format == "nanogpt" or read_folder(folder, case.format) == [*rows, rows[-1]]


@folders("finished", "merged", sources=["file"])
def test_a_folder_is_mixed(case, folder, tmp_path, reference):
    before = contents(folder)
    output = hfplug.mix(folder, tmp_path / "mixed", workers=1)
    rows = expected_rows(case, reference, new=False)
    assert sorted(read_folder(output.folder, "parquet")) == sorted(rows)
    assert contents(folder) == before


@pytest.mark.parametrize("case", [cases.Folder("chat", "nanogpt", "finished")], ids=str)
def test_chats_whose_ends_are_not_marked_are_not_mixed(folder, tmp_path):
    with pytest.raises(hfplug.errors.OutputError, match="where its documents end"):
        hfplug.mix(folder, tmp_path / "mixed", workers=1)


@pytest.mark.parametrize("case", [cases.Folder("file", "nanogpt", "finished")], ids=str)
def test_a_moved_source_cannot_be_recognised(folder, corpus, tmp_path):
    moved = shutil.copy(corpus, tmp_path)
    with pytest.raises(hfplug.errors.OutputError, match="has no checksum of it"):
        hfplug.tokenize(moved, TOKENIZER, folder, format="nanogpt", min_shards=cases.SHARDS)


@pytest.mark.parametrize("case", [cases.Folder("chat", "nanogpt", "half")], ids=str)
def test_chats_that_were_rendered_otherwise_do_not_resume(folder, run):
    receipt = folder / "__hfplug__/receipts/0"
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"bytes": 1}))
    with pytest.raises(hfplug.errors.OutputError, match="rendered these chats in another way"):
        run()


@folders("half", sources=("file", "stream"))
def test_a_folder_is_not_mixed_with_other_options(folder, run):
    before = snapshot(folder)
    with pytest.raises(hfplug.errors.OutputError):
        run(eos_token="<pad>")
    assert snapshot(folder) == before


@pytest.mark.parametrize("case", [cases.Folder("chat", "nanogpt", "half")], ids=str)
def test_a_folder_of_chats_is_not_mixed_with_another_template(run, tmp_path):
    path = shutil.copytree(TOKENIZER, tmp_path / "changed") / "tokenizer_config.json"
    path.write_text(path.read_text().replace("}}: {{", "}}> {{"))
    with pytest.raises(hfplug.errors.OutputError):
        run(str(path.parent))


@pytest.mark.parametrize("kind", [*cases.PLANNED, "totals"])
def test_a_plan_loads_whole(kind):
    path = cases.V1 / "plans" / f"{kind}.json"
    plan, stored = hfplug.Plan.load(path), json.loads(path.read_bytes())
    assert (plan.dataset, plan.total_bytes) == (stored["dataset"], stored["total_bytes"])
    for shard, saved in zip(plan.shards, stored["shards"], strict=True):
        spans = [(each["start"], each["stop"]) for each in saved.pop("ranges")]
        assert [(each.start, each.stop) for each in shard.ranges] == spans
        assert {name: getattr(shard, name) for name in saved} == saved


def test_the_same_totals_give_the_same_plan():
    assert cases.plan_from_totals() == hfplug.Plan.load(cases.V1 / "plans" / "totals.json")


@pytest.mark.parametrize("kind", cases.PLANNED)
def test_a_plan_is_followed(kind, tmp_path, corpus, server, reference):
    case = cases.Folder(kind, "megatron", "finished")
    plan = copy_plan(kind, tmp_path / "plan.json", corpus, server)
    output = cases.tokenize(
        case, TOKENIZER, tmp_path / "tokens", corpus, server, plan=plan, min_shards=1
    )
    assert output.shards == cases.SHARDS
    assert_whole(output, case, reference, new=True)


@pytest.mark.parametrize(
    "case", [c for c in cases.FOLDERS if c.state == "half" and c.source != "stream"], ids=str
)
def test_the_other_rank_finishes_a_folder_by_its_plan(
    case, run, tmp_path, corpus, server, reference
):
    plan = copy_plan(case.source, tmp_path / "plan.json", corpus, server)
    output = run(plan=plan, rank=1, world_size=2)
    assert output.written == 1
    assert_whole(output, case, reference)
