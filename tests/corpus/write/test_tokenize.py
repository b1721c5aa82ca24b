import json
from functools import partial
from itertools import chain
from unittest.mock import create_autospec

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import tokenizers
import xxhash

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.names import SUFFIXES
from hfplug.corpus.write.formats.base import Writer
from tests import references
from tests.corpus.write.corpora import GPT2_EOS, TEXTS, save_jsonl, save_parquet
from tests.corpus.write.readers import FLAT, FORMATS, READERS, data_files, read_flat, read_folder
from tests.references import reference_ids


def with_eos(rows):
    return [[*row, GPT2_EOS] for row in rows]


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("append_eos", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_files_hold_the_reference_ids(source, out, gpt2, format, append_eos, merge):
    options = {"format": format, "append_eos": append_eos, "merge": merge, "workers": 1}
    result = hfplug.tokenize(source, gpt2, out, min_shards=4, **options)
    expected = reference_ids("gpt2", TEXTS)
    expected = with_eos(expected) if append_eos else expected
    if format in FLAT:
        assert [i for path in result.files for i in read_flat(path, format)] == [*chain(*expected)]
    else:
        assert read_folder(out, format) == expected
    assert (result.documents, result.tokens) == (len(TEXTS), sum(map(len, expected)))
    assert result.bytes == len("".join(TEXTS).encode())
    assert sorted(result.files) == sorted(path for path in out.iterdir() if path.is_file())
    assert len(result.files) == len(SUFFIXES[format]) * (1 if merge else 4)


@pytest.mark.filterwarnings("ignore:Some texts begin with")
@pytest.mark.parametrize("name", ["gpt2", "mbert"])
def test_hard_texts_on_two_workers(tmp_path, out, name, hard_texts):
    texts = [text[:2000] for text in hard_texts]
    source = save_parquet(tmp_path / "hard.parquet", texts)
    result = hfplug.tokenize(source, references.load(name), out, min_shards=5, workers=2)
    assert result.id_bytes == (4 if name == "mbert" else 2)
    assert read_folder(out, "parquet") == reference_ids(name, texts)


@pytest.mark.parametrize(("compression", "codec"), [(None, "ZSTD"), ("none", "UNCOMPRESSED")])
def test_parquet_is_compressed_unless_told_otherwise(source, out, gpt2, compression, codec):
    [path] = hfplug.tokenize(source, gpt2, out, compression=compression, id_bytes=2).files
    assert pq.read_metadata(path).row_group(0).column(0).compression == codec
    assert read_folder(out, "parquet") == reference_ids("gpt2", TEXTS)


def test_datasets_and_arrow_load_the_folder(source, out, gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    hfplug.tokenize(source, gpt2, out, min_shards=3, workers=1)
    expected = {"input_ids": reference_ids("gpt2", TEXTS)}
    options = {"split": "train", "cache_dir": str(tmp_path / "cache")}
    assert datasets.load_dataset(str(out), **options)[:] == expected
    assert datasets.load_dataset("parquet", data_dir=str(out), **options)[:] == expected
    assert pq.read_table(out).to_pydict() == expected


@pytest.mark.parametrize("format", READERS)
def test_a_long_document_arrives_in_pieces(tmp_path, gpt2, format, monkeypatch):
    monkeypatch.setattr("hfplug.corpus.read.formats.byte_ranges.BATCH_BYTES", 64)
    write = create_autospec(Writer.write, side_effect=Writer.write)
    monkeypatch.setattr(Writer, "write", write)
    text = "".join(TEXTS)
    (tmp_path / "book.txt").write_bytes(text.encode())
    hfplug.tokenize(tmp_path / "book.txt", gpt2, tmp_path / "a", format=format, append_eos=True)
    assert read_folder(tmp_path / "a", format) == with_eos(reference_ids("gpt2", [text]))
    assert write.call_count > 5


@pytest.mark.parametrize("kind", [list, iter, lambda t: datasets.Dataset.from_dict({"text": t})])
def test_python_sources(out, gpt2, kind):
    result = hfplug.tokenize(kind(TEXTS), gpt2, out, target_bytes=700, workers=1)
    assert result.complete and 4 <= result.shards <= 6
    assert read_folder(out, "parquet") == reference_ids("gpt2", TEXTS)


def test_chats_get_only_the_special_tokens_of_their_template(out, bert):
    tok = hfplug.Tokenizer(bert._core.source, {"chat_template": "[CLS]{{ messages[0].content }}"})
    hfplug.tokenize([[{"role": "user", "content": "hello"}]], tok, out)
    assert read_folder(out, "parquet") == reference_ids("bert", ["[CLS]hello"], False)


def test_end_of_text(source, tmp_path, gpt2, bert):
    def first_row(folder, tok, **options):
        hfplug.tokenize(source, tok, tmp_path / folder, format="megatron", **options)
        return read_folder(tmp_path / folder, "megatron")[0]

    assert first_row("a", gpt2) == [GPT2_EOS]
    assert first_row("b", gpt2, eos_token="!") == [0]
    assert first_row("c", bert, eos_token="[SEP]") == [101, 102]  # not written twice
    assert first_row("d", bert, eos_token="[SEP]", add_special_tokens=False) == [102]
    with pytest.raises(ValueError, match="`eos_token=` .or give `append_eos=False`"):
        first_row("e", bert)


@pytest.mark.parametrize(
    ("largest", "format", "width"),
    [
        (65498, "megatron", 2),
        (65499, "megatron", 4),
        (65535, "nanogpt", 2),
        (65536, "datatrove", 4),
    ],
)
def test_the_width_follows_the_largest_id(out, largest, format, width):
    tok = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": largest}))
    result = hfplug.tokenize(["a"], tok, out, format=format, append_eos=False)
    assert result.files[0].read_bytes() == largest.to_bytes(width, "little")
    if largest > 65535:
        with pytest.raises(ValueError, match="ids up to 65,536, which do not fit in 2 bytes"):
            hfplug.tokenize(["a"], tok, out, id_bytes=2)


def test_wide_ids_for_nanogpt_and_llmc(tmp_path, out):
    tok = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 65536}))
    run = partial(hfplug.tokenize, ["a"], tok, append_eos=False)
    with pytest.raises(ValueError, match="give `id_bytes=4`"):
        run(out, format="nanogpt")
    assert not out.exists()
    assert np.fromfile(run(out, format="nanogpt", id_bytes=4).files[0], "<u4").tolist() == [65536]
    words = np.fromfile(run(tmp_path / "llmc", format="llmc").files[0], "<i4")
    assert words.tolist() == [20240801, 7, 1, *[0] * 253, 65536]


def test_a_quoted_end_token_can_stay_text(out, gpt2):
    hfplug.tokenize(TEXTS, gpt2, out, format="megatron", split_special_tokens=True)
    reference = tokenizers.Tokenizer.from_file(str(references.tokenizer_path("gpt2")))
    reference.encode_special_tokens = True
    assert read_folder(out, "megatron") == with_eos(reference.encode(t).ids for t in TEXTS)
    with pytest.raises(ValueError, match="split_special_tokens was True"):
        hfplug.tokenize(TEXTS, gpt2, out, format="megatron")


@pytest.mark.parametrize("format", ["parquet", "megatron"])
def test_short_documents_are_left_out_and_counted(source, out, gpt2, format):
    rows = reference_ids("gpt2", TEXTS)
    least = len(rows[3])
    result = hfplug.tokenize(source, gpt2, out, format=format, min_tokens=least + 1)
    kept = [row for row in rows if len(row) > least]
    assert read_folder(out, format) == (kept if format == "parquet" else with_eos(kept))
    assert (result.documents, result.too_short) == (len(kept), len(rows) - len(kept))


def test_long_documents_are_refused_or_left_out(tmp_path, tiny):
    run = partial(hfplug.tokenize, ["1", "2345", "67"], tiny, max_length=3, workers=1)
    with pytest.raises(ValueError, match="A text has 4 ids.*`overflow='drop'`"):
        run(tmp_path / "a")
    result = run(tmp_path / "b", overflow="drop")
    assert (result.documents, result.tokens, result.too_long) == (2, 3, 1)


def test_a_file_that_two_sources_reach_is_read_once(source, tmp_path, out, tiny):
    assert hfplug.tokenize([tmp_path, source], tiny, out, workers=1).documents == len(TEXTS)


def test_each_source_has_its_totals(tmp_path, out, tiny):
    (tmp_path / "a").mkdir()
    save_jsonl(tmp_path / "a/1.jsonl", ["1"] * 5)
    save_jsonl(tmp_path / "a/2.jsonl", ["22"] * 7)
    sources = [tmp_path / "a", save_jsonl(tmp_path / "b.jsonl", ["333"] * 9)]
    result = hfplug.tokenize(sources, tiny, out, min_shards=4, shuffle=True, workers=1)
    manifest = json.loads((out / "__hfplug__/manifest.json").read_text())
    assert [(s["documents"], s["tokens"]) for s in manifest["sources"]] == [
        (5, 5),
        (7, 14),
        (9, 27),
    ]
    assert result.sources == manifest["by_source"]
    assert [result.sources[str(source)]["tokens"] for source in sources] == [19, 27]


def test_a_warning_of_the_workers_is_told_once(tmp_path, out, bert):
    source = save_jsonl(tmp_path / "a.jsonl", ["[CLS] twice"] * 8)
    with pytest.warns(UserWarning, match="start with it twice") as caught:
        hfplug.tokenize(source, bert, out, min_shards=4, workers=2)
    assert sum("twice" in str(each.message) for each in caught) == 1


def test_the_manifest(source, out, capsys):
    name = str(references.tokenizer_path("gpt2"))
    command = ["tokenize", str(source), "-t", name, "-o", str(out), "--format", "nanogpt"]
    assert main([*command, "--min-shards", "2", "--workers", "1", "--json"]) == 0
    manifest = json.loads((out / "__hfplug__" / "manifest.json").read_text())
    assert (manifest["version"], manifest["complete"]) == (3, True)
    assert manifest["tokenizer"]["name"] == name
    assert manifest["sources"][0]["name"] == str(source)
    assert manifest["options"]["eos_id"] == GPT2_EOS
    assert manifest["tokens"] == json.loads(capsys.readouterr().out)["tokens"]
    plan = hfplug.plan_shards(source, min_shards=2)
    for shard, planned in zip(manifest["shards"], plan.shards, strict=True):
        [(file, checksum)] = shard["files"].items()
        data = (out / file).read_bytes()
        assert checksum == {"bytes": len(data), "xxh128": xxhash.xxh3_128_hexdigest(data)}
        assert (shard["id"], shard["tokens"]) == (planned.id, len(data) // 2)


def test_null_and_bad_rows_are_reported(tmp_path, out, gpt2):
    source = save_jsonl(tmp_path / "a.jsonl", ["a", None, "b"])
    source.write_text(source.read_text() + "{broken\n")
    with pytest.raises(ValueError, match="line 4"):
        hfplug.tokenize(source, gpt2, out)
    assert not list(out.glob("shard-*"))
    result = hfplug.tokenize(source, gpt2, out, skip_bad=True)
    assert (result.nulls, result.skipped) == (1, 1) and "line 4" in result.messages[0]
    assert read_folder(out, "parquet") == reference_ids("gpt2", ["a", "", "b"])


def test_no_documents_give_no_files(tmp_path, out, gpt2):
    result = hfplug.tokenize(save_jsonl(tmp_path / "a.jsonl", []), gpt2, out, merge=True)
    assert (result.complete, result.documents, result.files) == (True, 0, [])


def test_a_saved_plan_is_followed_and_checked(source, out, gpt2, tmp_path):
    hfplug.plan_shards(source, min_shards=3).save(tmp_path / "plan.json")
    assert hfplug.tokenize(source, gpt2, out, plan=tmp_path / "plan.json", workers=1).shards == 3
    save_jsonl(source, TEXTS[1:])
    with pytest.raises(ValueError, match="not made from these sources"):
        hfplug.tokenize(source, gpt2, out, plan=tmp_path / "plan.json")


def test_output_that_cannot_work_is_refused(tmp_path, source, gpt2):
    own = save_parquet(tmp_path / "shard-000000.parquet", TEXTS)
    before = data_files(tmp_path)
    for arguments, options, message in [
        ((own, gpt2, tmp_path), {"overwrite": True}, "named like shards"),
        ((source, gpt2, source), {}, "is a file"),
        ((source, gpt2, "http://127.0.0.1/out"), {}, "web server"),
        ((iter(TEXTS), gpt2, tmp_path), {"update": True}, "is a stream"),
        ((source, gpt2, tmp_path), {"rank": 2, "world_size": 2}, "below `world_size=`"),
        ((source, gpt2, tmp_path), {"executor": "spark"}, "local, ray"),
        ((iter(TEXTS), gpt2, tmp_path), {"world_size": 2}, "is a stream"),
    ]:
        with pytest.raises(ValueError, match=message):
            hfplug.tokenize(*arguments, **options)
    assert data_files(tmp_path) == before
