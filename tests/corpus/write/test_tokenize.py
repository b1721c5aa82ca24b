import json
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
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import Writer
from tests import references
from tests.corpus.write.corpora import GPT2_EOS, TEXTS, save_jsonl, save_parquet
from tests.corpus.write.readers import READERS, contents, read_folder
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
    if format == "nanogpt":
        ids = np.concatenate([np.memmap(path, np.uint16, "r") for path in result.files])
        assert ids.tolist() == list(chain(*expected))
    else:
        assert read_folder(out, format) == expected
    assert (result.documents, result.tokens) == (len(TEXTS), sum(map(len, expected)))
    assert result.bytes == len("".join(TEXTS).encode())
    assert sorted(result.files) == sorted(path for path in out.iterdir() if path.is_file())
    assert len(result.files) == len(SUFFIXES[format]) * (1 if merge else 4)


@pytest.mark.parametrize("name", ["gpt2", "bert", "mbert"])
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
    [(65498, "megatron", 2), (65499, "megatron", 4), (65535, "nanogpt", 2), (65536, "nanogpt", 4)],
)
@pytest.mark.filterwarnings("ignore:These ids take 4 bytes")
def test_the_width_follows_the_largest_id(out, largest, format, width):
    tok = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": largest}))
    result = hfplug.tokenize(["a"], tok, out, format=format, append_eos=False)
    assert result.files[0].read_bytes() == largest.to_bytes(width, "little")
    if largest > 65535:
        with pytest.raises(ValueError, match="ids up to 65,536, which do not fit in 2 bytes"):
            hfplug.tokenize(["a"], tok, out, id_bytes=2)


def test_the_manifest(source, out, capsys):
    name = str(references.tokenizer_path("gpt2"))
    command = ["tokenize", str(source), "-t", name, "-o", str(out), "--format", "nanogpt"]
    assert main([*command, "--min-shards", "2", "--workers", "1", "--json"]) == 0
    manifest = json.loads((out / "__hfplug__" / "manifest.json").read_text())
    assert (manifest["version"], manifest["complete"]) == (2, True)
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
    assert not list(out.glob("*.parquet"))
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
    before = contents(tmp_path)
    for arguments, options, message in [
        ((own, gpt2, tmp_path), {"overwrite": True}, "would replace the source"),
        ((source, gpt2, source), {}, "is a file"),
        ((source, gpt2, "memory://out"), {}, "is a URL"),
        ((source, gpt2, tmp_path), {"rank": 2, "world_size": 2}, "below `world_size=`"),
        ((source, gpt2, tmp_path), {"executor": "spark"}, "local, ray"),
        ((iter(TEXTS), gpt2, tmp_path), {"world_size": 2}, "is a stream"),
    ]:
        with pytest.raises(ValueError, match=message):
            hfplug.tokenize(*arguments, **options)
    assert contents(tmp_path) == before
