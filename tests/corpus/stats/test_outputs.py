"""Statistics of what `tokenize` has written."""

import json
from collections import Counter

import pytest

import hfplug
from hfplug.cli.main import main
from hfplug.errors import OutputError, SourceError
from tests import references
from tests.corpus.read.writing import write
from tests.corpus.stats.test_chats import CHATS, MODEL

GPT2, EOS = references.HUB["gpt2"], 50256
ROWS = [{"text": f"Un été {n}. " * (n % 9), "kind": "ab"[n % 2]} for n in range(60)]
QUIET = {"workers": 1, "progress": False}


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "a.jsonl", ROWS)


@pytest.fixture(scope="module")
def ids():
    return [[*row, EOS] for row in references.reference_ids("gpt2", [r["text"] for r in ROWS])]


def written(source, out, tok=GPT2, **options):
    hfplug.tokenize(source, tok, out, append_eos=True, target_bytes=2000, **QUIET, **options)
    return out


@pytest.mark.parametrize(
    "options",
    [
        {"format": "parquet", "validation": 0.3, "shuffle": True},
        {"format": "megatron", "merge": True},
        {"format": "nanogpt", "block_size": 37},
        {"format": "datatrove"},
    ],
)
def test_the_figures_are_those_of_the_ids(source, out, ids, gpt2, options, capsys):
    stats = hfplug.stats(written(source, out, gpt2, **options), gpt2, **QUIET)
    size = sum(len(row["text"].encode()) for row in ROWS)
    assert (stats.documents, stats.tokens, stats.bytes) == (len(ids), sum(map(len, ids)), size)
    assert {t.id: t.occurrences for t in stats.most_common(None)} == Counter(sum(ids, []))
    assert stats.truncation(20).tokens_lost == sum(len(row[20:]) for row in ids)
    assert sum(part.tokens for part in stats.by_file.values()) == stats.tokens
    assert "characters" not in repr(stats)
    assert main(["count", str(out), "--json"]) == 0
    counted = json.loads(capsys.readouterr().out)
    assert (counted["documents"], counted["tokens"]) == (stats.documents, stats.tokens)
    if "merge" in options:
        assert all(len(ids[document.row]) == document.tokens for document in stats.longest)


def test_groups_of_a_kept_column_in_a_store(source, ids, gpt2, tmp_path):
    url = written(source, f"memory://box/hush/{tmp_path.name}", gpt2, keep=["kind"])
    stats = hfplug.stats(url, gpt2, group_by="kind", **QUIET)
    assert stats.by_group["b"].tokens == sum(map(len, ids[1::2]))
    stats.save(tmp_path / "stats.json")
    assert "hush" not in (tmp_path / "stats.json").read_text()
    assert hfplug.load_stats(tmp_path / "stats.json") == stats
    with pytest.raises(SourceError, match="kept no column 'id'"):
        hfplug.stats(url, gpt2, group_by="id")


@pytest.mark.filterwarnings("ignore:transformers builds another pipeline")
def test_labels_are_the_assistants_tokens(out):
    hfplug.tokenize(CHATS[2:], MODEL, out, return_labels=True, append_eos=False, **QUIET)
    stored, chats = hfplug.stats(out, **QUIET), hfplug.stats(CHATS[2:], MODEL, **QUIET)
    assert stored.tokens == chats.tokens
    assert stored.assistant_tokens_lost(40) == chats.assistant_tokens_lost(40) > 0


@pytest.mark.parametrize("command", ["count", "stats"])
def test_the_commands_need_no_tokenizer(source, tmp_path, ids, capsys, command):
    folders = [str(written(source, tmp_path / name)) for name in ("one", "two")]
    assert main([command, *folders, folders[0], "--json", "--workers", "1"]) == 0
    printed, tokens = json.loads(capsys.readouterr().out), sum(map(len, ids))
    assert (printed["tokenizer"], printed["tokens"]) == (GPT2, 2 * tokens)
    assert {row["name"]: row["tokens"] for row in printed["by_source"]} == dict.fromkeys(
        folders, tokens
    )
    assert main([command, str(source)]) == 2 and "--tokenizer" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"min_tokens": 20}, {"max_length": 20, "overflow": "drop"}])
def test_text_that_was_left_out_gives_no_bytes_per_token(source, tmp_path, gpt2, options):
    part, whole = written(source, tmp_path / "a", gpt2, **options), written(source, tmp_path / "b")
    stats = hfplug.stats([part, whole], gpt2, **QUIET)
    assert 0 < stats.by_source[str(part)].documents < len(ROWS)
    assert stats.bytes == stats.by_source[str(part)].bytes == 0 < stats.by_source[str(whole)].bytes
    assert "bytes per token" not in repr(stats)


def test_only_plain_text_is_told_of_another_pipeline(tmp_path, monkeypatch):
    told = []
    monkeypatch.setattr("hfplug.tokenizer.transformers_departs", lambda source: True)
    monkeypatch.setattr("hfplug.tokenizer._tell_once_of_other_ids", told.append)
    hfplug.tokenize(CHATS[2:], MODEL, tmp_path / "chats", **QUIET)
    assert not told
    hfplug.tokenize(["12"], MODEL, tmp_path / "text", **QUIET)
    assert len(told) == 1


def test_what_is_refused(source, out, gpt2, bert, capsys):
    written(source, out, gpt2)
    with pytest.raises(ValueError, match="this one differs"):
        hfplug.stats(out, bert)
    with pytest.raises(ValueError, match="`sample=`"):
        hfplug.stats(out, gpt2, sample=0.5)
    shard = min(out.glob("*.parquet"))
    assert main(["stats", str(out), "-t", GPT2, "--save", str(shard)]) == 2
    assert "is an input" in capsys.readouterr().err
    shard.unlink()
    with pytest.raises(OutputError, match="not finished"):
        hfplug.stats(out, gpt2)


def test_a_kept_text_column_is_a_corpus_for_any_tokenizer(source, out, gpt2, bert):
    written(source, out, gpt2, keep=["text"])
    assert hfplug.stats(out, bert, **QUIET).tokens == hfplug.stats(source, bert, **QUIET).tokens
