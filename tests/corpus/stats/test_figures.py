import json

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.corpus.documents import read_documents
from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.corpus.stats import aggregator
from hfplug.corpus.stats.collectors import StatsOptions
from hfplug.corpus.stats.measuring import measure
from hfplug.errors import SourceError
from tests import references
from tests.corpus.read.writing import write
from tests.corpus.stats import naive

pytestmark = pytest.mark.filterwarnings("ignore:Some texts begin with")

CHAT_MODEL = references.HUB["smollm2"]


@pytest.fixture(scope="module")
def files(tmp_path_factory, library_texts, hard_texts):
    folder = tmp_path_factory.mktemp("corpus")
    texts = [text[: 3 ** (index % 11)] for index, text in enumerate(library_texts[:45])]
    texts += [text[:300] for text in hard_texts] + [None, "", None]
    records = [{"text": t, "group": ["en", "", None, "日"][i % 4]} for i, t in enumerate(texts)]
    parts = {
        folder / name: records[i::3] for i, name in enumerate(["c.parquet", "a.jsonl", "b.json"])
    }
    return {write(path, records): records for path, records in parts.items()}


@pytest.fixture(scope="module")
def rows(files):
    return naive.rows_of("bert", files)


def measured(source, tok, task_bytes, workers=1, totals_only=False, **options):
    corpus = open_corpus(source, ReadOptions(**options))
    how = StatsOptions(totals_only=totals_only)
    return measure(corpus, {"t": tok._core}, how, workers=workers, task_bytes=task_bytes)["t"]


@pytest.mark.parametrize(("workers", "task_bytes"), [(1, 1 << 30), (1, 900), (3, 9000)])
def test_every_figure_for_any_workers_and_split(files, rows, bert, workers, task_bytes):
    naive.check(measured(list(files), bert, task_bytes, workers, group_by="group"), rows, True)
    full = measured(list(files), bert, 1 << 30)
    count = measured(list(files), bert, task_bytes, workers, totals_only=True)
    for name in ("documents", "bytes", "tokens", "nulls"):
        assert getattr(count, name) == getattr(full, name)


def test_a_full_aggregator_starts_over(files, rows, bert, monkeypatch):
    monkeypatch.setattr(aggregator, "_MOST_ROWS", 0)
    naive.check(hfplug.stats(list(files), bert, group_by="group"), rows, True)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.none() | st.text(), st.sampled_from("ab"))), st.booleans())
def test_any_records(bert, pairs, special):
    records = [{"text": text, "group": group} for text, group in pairs]
    stats = hfplug.stats(records, bert, group_by="group", add_special_tokens=special)
    naive.check(stats, naive.rows_of("bert", {"texts": records}, special), True)


@pytest.mark.parametrize("name", ["pythia", "bert", "t5", "mistral"])
def test_vocabulary_figures(name):
    text = "Plain words, \U0001f9ec ꙮ 𓀀 <unk> ทดสอบ"
    reference = references.reference(name)
    (ids,) = references.reference_ids(name, [text])
    stats = hfplug.stats([text], references.load(name))
    vocabulary = reference.get_vocab()
    assert stats.vocabulary.tokens == {token_id: token for token, token_id in vocabulary.items()}
    assert stats.coverage == len(set(ids)) / len(vocabulary)
    assert stats.unused_tokens == sorted(set(vocabulary.values()) - set(ids))
    unknown = {"bert": "[UNK]", "pythia": None}.get(name, "<unk>")
    tokens = list(map(reference.id_to_token, ids))
    assert stats.unknown_rate == tokens.count(unknown) / len(ids)
    assert stats.byte_fallback_rate == sum(token.startswith("<0x") for token in tokens) / len(ids)


@pytest.mark.skipif(not hfplug.COMPILED, reason="a file comes in pieces only past 2 MB")
def test_a_long_file_in_pieces_with_two_tokenizers(tmp_path, gpt2, bert):
    text = "Un été — 日本語 words, and more.\n" * 70_000
    paths = [write(tmp_path / "a.txt", text), write(tmp_path / "b.txt", "short")]
    results = hfplug.stats(paths, {"gpt2": gpt2, "bert": bert})
    for name, tok in (("gpt2", gpt2), ("bert", bert)):
        assert len(list(read_documents(*open_corpus(paths[0]).parts, tok._core))) > 1
        texts = {path: path.read_text("utf-8") for path in paths}
        rows = [naive.Row(str(path), 0, t, None, tok.encode(t)) for path, t in texts.items()]
        naive.check(results[name], rows)
        assert measured(paths, tok, None, totals_only=True).tokens == results[name].tokens


def test_rows_of_a_divided_dataset(files, bert):
    records = next(iter(files.values()))
    stats = measured(datasets.Dataset.from_list(records), bert, 2000, workers=2)
    naive.check(stats, naive.rows_of("bert", {"dataset": records}))


def test_results_add_up_and_load_back(files, rows, bert, gpt2, tmp_path):
    a, b, c = (hfplug.stats(path, [bert, gpt2], group_by="group") for path in files)
    whole = hfplug.stats(list(files), [bert, gpt2], group_by="group")
    assert a + b + c == c + (b + a) == whole
    whole.save(tmp_path / "saved.json")
    loaded = hfplug.load_stats(tmp_path / "saved.json")
    assert loaded == whole
    assert repr(loaded) == repr(whole)
    naive.check(loaded["tokenizer 1"], rows, True)


def test_results_that_do_not_add_up(bert, gpt2):
    stats = hfplug.stats(["a"], bert)
    with pytest.raises(ValueError, match="different tokenizers"):
        stats + hfplug.stats(["a"], gpt2)
    with pytest.raises(ValueError, match="special tokens"):
        stats + hfplug.stats(["a"], bert, add_special_tokens=False)


@pytest.mark.parametrize("stored", [{"format": "hfplug-stats", "version": 2}, [], {"tokens": 1}])
def test_a_file_that_is_not_saved_statistics(tmp_path, stored):
    with pytest.raises(ValueError, match="other.json is (version 2|damaged)"):
        hfplug.load_stats(write(tmp_path / "other.json", json.dumps(stored)))


def test_files_past_the_limit_are_summed(files, bert):
    stats = hfplug.stats(list(files), bert, max_files=1)
    assert list(stats.by_file) == [str(next(iter(files))), "(other files)"]
    assert sum(part.tokens for part in stats.by_file.values()) == stats.tokens


def test_too_many_groups(bert):
    with pytest.raises(SourceError, match="over 2,000 different values"):
        hfplug.stats([{"text": "a", "id": n} for n in range(2001)], bert, group_by="id")


def test_skipped_records_are_reported_and_keep_their_rows(tmp_path, bert):
    path = write(tmp_path / "a.jsonl", '{"text":"a"}\n{\n{"text":"b c"}\n')
    with pytest.warns(UserWarning, match="skipped 1 bad record.*\n.*line 2"):
        stats = hfplug.stats(path, bert, skip_bad=True)
    assert [document.row for document in stats.longest] == [2, 0]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_chats_go_through_the_template(tmp_path, suffix, gpt2):
    hello = {"role": "user", "content": "Héllo"}
    chats = [[hello], [hello, {"role": "assistant", "content": "Hi!"}]]
    path = write(tmp_path / f"a.{suffix}", [{"messages": chat} for chat in [*chats, None]])
    expected = references.auto_tokenizer(CHAT_MODEL).apply_chat_template(chats)["input_ids"]
    stats = hfplug.stats(path, CHAT_MODEL, column="messages")
    assert (stats.min, stats.max, stats.nulls) == (*map(len, expected), 1)
    with pytest.raises(SourceError, match="no chat template"):
        hfplug.stats(path, gpt2, column="messages")


def test_a_template_writes_the_only_special_tokens(bert):
    tok = hfplug.Tokenizer(bert._core.source, {"chat_template": "[CLS]{{ messages[0].content }}"})
    chats = [[{"role": "user", "content": "hello"}]]
    assert hfplug.stats(chats, tok).tokens == measured(chats, tok, 1, totals_only=True).tokens == 2
