import json
import tempfile
from pathlib import Path

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.documents import read_documents
from hfplug.corpus.plan.plan import Sizing
from hfplug.corpus.plan.ranges import plan_corpus
from hfplug.corpus.read import open_corpus
from tests.corpus.write.corpora import save_jsonl, save_parquet

totals = st.none() | st.integers(0, 100) | st.integers(0, 10**20)


@given(totals, totals, totals, st.integers(1, 10**9), st.integers(-1, 9), st.integers(-1, 50))
def test_totals_are_dealt_out_evenly(size, examples, tokens, target, least, most):
    plan = hfplug.plan_shards(
        total_bytes=size, total_examples=examples, total_tokens=tokens,
        target_bytes=target, min_shards=least, max_shards=most,
    )  # fmt: skip
    count = max(least, 1)
    while count < most and count * target < (size or tokens or examples or 1):
        count += 1
    assert [shard.ordinal for shard in plan.shards] == list(range(count))
    assert len({shard.id for shard in plan.shards}) == count
    for name, total in [("bytes", size), ("examples", examples), ("tokens", tokens)]:
        shares = [getattr(shard, name) for shard in plan.shards]
        assert sum(shares) == (total or 0)
        assert shares == sorted(shares, reverse=True) and shares[0] - shares[-1] <= 1


def test_defaults():
    assert len(hfplug.plan_shards(total_bytes=64 * 2**20).shards) == 1
    assert len(hfplug.plan_shards(total_bytes=64 * 2**20 + 1).shards) == 2
    assert len(hfplug.plan_shards(total_bytes=10e12).shards) == 16_384


def test_an_id_derives_from_the_dataset_and_the_shard_alone():
    def first_id(**changes):
        arguments = {"total_bytes": 8, "total_tokens": 4, "total_examples": 2, "dataset": "a"}
        return hfplug.plan_shards(**arguments | changes).shards[0].id

    assert first_id() == first_id(target_bytes=9) == "d0d57d13ff7c4e5221c7bb779d234d6d"
    changes = [{"dataset": "b"}, {"total_bytes": 9}, {"total_tokens": 5}, {"total_examples": 3}]
    assert len({first_id(), *(first_id(**change) for change in changes)}) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target_bytes": 0}, "`target_bytes=` must be above 0"),
        ({"target_bytes": -1}, "`target_bytes=` must be above 0"),
        ({"total_bytes": -1}, "`total_bytes=` cannot be negative"),
        ({"total_tokens": 1.5}, "`total_tokens=` must be a whole number"),
        ({"min_shards": 10**12}, "at most 1,000,000 shards"),
        ({"source": iter(["a"])}, "A stream cannot be planned"),
        ({"source": "a.txt", "total_bytes": 1}, "not both"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises(ValueError, match=message):
        hfplug.plan_shards(**arguments)


@settings(max_examples=60)
@given(
    files=st.lists(st.lists(st.text(max_size=30), max_size=12), min_size=1, max_size=3),
    kind=st.sampled_from([save_jsonl, save_parquet, datasets.Dataset]),
    sizing=st.builds(Sizing, st.integers(1, 300), st.integers(1, 4), st.integers(1, 20)),
)
def test_ranges_cover_each_document_once(files, kind, sizing):
    texts = [text for file in files for text in file]
    with tempfile.TemporaryDirectory() as folder:
        if kind is datasets.Dataset:
            corpus = open_corpus(kind.from_dict({"text": texts}))
        else:
            suffix = kind.__name__.removeprefix("save_")
            paths = [kind(Path(folder, f"{n}.{suffix}"), file) for n, file in enumerate(files)]
            corpus = open_corpus(paths)
        plan, runs = plan_corpus(corpus, sizing)
        read = [
            [
                text
                for part in run
                for batch in read_documents(part, None)
                for text in batch.texts.strings()
            ]
            for run in reversed(runs)  # no shard depends on those before it
        ][::-1]
    assert [text for shard in read for text in shard] == texts
    assert plan.total_bytes == corpus.size
    assert 1 <= len(plan.shards) <= sizing.count(corpus.size)
    for shard, documents in zip(plan.shards, read, strict=True):
        assert shard.examples in (None, len(documents))


def test_ranges_are_balanced_by_bytes(tmp_path):
    texts = ["x" * 500] * 200 + ["y"] * 6000
    paths = [save_jsonl(tmp_path / f"{n}.jsonl", part) for n, part in enumerate([texts, ["z"]])]
    sizes = [shard.bytes for shard in hfplug.plan_shards(paths, min_shards=7).shards]
    assert len(sizes) == 7 and max(sizes) < 1.15 * min(sizes)


def test_a_plan_is_saved_with_its_version(source, tmp_path):
    path = tmp_path / "plan.json"
    assert main(["plan", str(source), "--target-bytes", "1KiB", "-o", str(path)]) == 0
    assert hfplug.Plan.load(path) == hfplug.plan_shards(source, target_bytes=1024)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match="its version is 2"):
        hfplug.Plan.load(path)


@pytest.mark.parametrize("size", ["1500000", "1,500,000", "1.5e6", "1.5MB", "1.5 mb", "1500k"])
def test_sizes_as_users_type_them(size, capsys):
    assert main(["plan", "--total-bytes", size, "--target-bytes", "1MiB", "--json"]) == 0
    shards = json.loads(capsys.readouterr().out)["shards"]
    assert [shard["bytes"] for shard in shards] == [750_000, 750_000]
