import pickle
import random
from itertools import pairwise

import datasets
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from tests import references
from tests.chunking import naive

WORDS = ["the", "a", "river", "quietly", "Anna", "1984", "über", "tokenizer", "of", "went"]
HANZI = "我们今天去学校看书写字天气很好日本語"
PIECES = [*WORDS, " ", " ", ". ", "\n", "\n\n", "。", "日本語", "😀", "e\u0301", "aaaaaaaa", "<s>"]


def chunks_of(name, texts, **options):
    """Each text's chunks, once all that is promised of every chunk is seen to hold."""
    function = hfplug.chunk_fn(references.load(name), return_input_ids=True, **options)
    found = function({"text": texts, "number": list(range(len(texts)))})
    rows = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
    special = options.get("add_special_tokens", True)
    assert list(found["input_ids"]) == references.reference_ids(name, found["text"], special)
    chunks = [[] for _ in texts]
    for row in rows:
        assert row["n_tokens"] == len(row["input_ids"]) <= options["max_tokens"]
        assert row["text"] == texts[row["number"]][row["start"] : row["end"]] != ""
        chunks[row["number"]].append(row)
    for text, own in zip(texts, chunks, strict=True):
        assert not text or (own[0]["start"], own[-1]["end"]) == (0, len(text))
        assert all(a["start"] < b["start"] <= a["end"] < b["end"] for a, b in pairwise(own))
        shared = [text[b["start"] : a["end"]] for a, b in pairwise(own) if b["start"] < a["end"]]
        counts = map(len, references.reference_ids(name, shared, False))
        assert max(counts, default=0) <= options.get("overlap", 0)
        assert options.get("overlap") or "".join(row["text"] for row in own) == text
    return chunks


def count(name, text, special=True):
    return len(references.reference_ids(name, [text], special)[0])


@pytest.mark.parametrize("name", references.ONE_OF_EACH_FAMILY)
@settings(max_examples=15)
@given(
    st.lists(st.text() | st.lists(st.sampled_from(PIECES), max_size=200).map("".join), max_size=3),
    st.integers(24, 60),
    st.sampled_from([0, 0, 1, 7, 21]),
    st.booleans(),
)
def test_any_texts(name, texts, limit, overlap, special):
    options = {"max_tokens": limit, "overlap": overlap, "add_special_tokens": special}
    chunks = chunks_of(name, texts, **options)
    for text, own in zip(texts, chunks, strict=True):
        assert (len(own) <= 1) == (count(name, text, special) <= limit)
        alone = chunks_of(name, [text], **options)[0]
        assert [row["end"] for row in alone] == [row["end"] for row in own]


@pytest.mark.parametrize("name", references.ONE_OF_EACH_FAMILY)
def test_hard_and_real_texts(name, hard_texts, library_texts):
    texts = [text[:1500] for text in hard_texts[::3]] + [text[:5000] for text in library_texts[:3]]
    chunks_of(name, texts, max_tokens=48)


def document(seed, cjk):
    choose = random.Random(seed)
    words = [choose.choice(HANZI) * 2 + "、" * (choose.random() < 0.1) for _ in range(40)]
    gaps = ["", "。", "。\n\n"] if cjk else [" ", ". ", ".\n\n"]
    weights = [100, choose.choice([0, 4, 15]), choose.choice([0, 3])]
    steps = range(60 if cjk else 130)
    return "".join(
        choose.choice(words if cjk else WORDS) + choose.choices(gaps, weights)[0] for _ in steps
    )


@pytest.mark.parametrize("name", ["gpt2", "bert"])
@settings(max_examples=10)
@given(st.integers(), st.booleans(), st.integers(20, 70))
def test_no_better_boundary_lies_near_the_limit(name, seed, cjk, limit):
    text = document(seed, cjk)
    for row in chunks_of(name, [text], max_tokens=limit)[0][:-1][:2]:
        best = naive.best_kind(text, row["start"], lambda part: count(name, part) <= limit, 0.7)
        assert naive.kind_of(text, row["end"]) <= best
        assert row["n_tokens"] >= 0.3 * limit


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (14, ["One two three. Four five six.\n\n", "Seven. Eight nine ten eleven twelve"]),
        (7, ["One two three. ", "Four five six.\n\n", "Seven. Eight nine ten ", "eleven twelve"]),
    ],
)
def test_an_example(limit, expected):
    (chunks,) = chunks_of("bert", ["".join(expected)], max_tokens=limit)
    assert [row["text"] for row in chunks] == expected


@pytest.mark.parametrize("text", ["word " * 900, "日本語の文章" * 300])
def test_the_overlap_is_about_what_was_asked_for(text):
    (chunks,) = chunks_of("gpt2", [text], max_tokens=100, overlap=20)
    for a, b in pairwise(chunks):
        assert a["n_tokens"] >= 97 and count("gpt2", text[b["start"] : a["end"]]) >= 18


@pytest.mark.parametrize("name", ["gpt2", "bert"])
@pytest.mark.parametrize("unit", ["a", " ", "\n", ".", "😀", "e\u0301"])
def test_a_run_of_one_character_is_counted_a_bounded_number_of_times(name, unit, monkeypatch):
    core, counted = references.load(name)._core, []
    count_exactly = core.count
    monkeypatch.setattr(core, "count", lambda t: counted.append(t.nbytes) or count_exactly(t))
    (chunks,) = chunks_of(name, [unit * 5000], max_tokens=64)
    assert sum(counted) < 16 * len(unit.encode()) * 5000
    assert all(row["text"].startswith(unit) for row in chunks)


def test_a_long_document_with_few_tokens_is_one_chunk():
    assert len(chunks_of("bert", ["a" * 50_000], max_tokens=512)[0]) == 1


def test_a_character_that_cannot_fit(gpt2):
    assert count("gpt2", "𓀀") == 4
    with pytest.raises(ValueError, match="'𓀀', at 3 in row 1 .* takes 4 tokens"):
        hfplug.chunk_fn(gpt2, max_tokens=3)({"text": ["fine", "ab 𓀀"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 2}, "no room for text, beside 2 special"),
        ({"max_tokens": 10, "overlap": 8}, "Keep it under 8"),
        ({"overlap": 0.1}, "whole number"),
        ({"overlap": -1}, "whole number"),
    ],
)
def test_limits_that_cannot_work(bert, options, message):
    with pytest.raises(ValueError, match=message):
        hfplug.chunk_fn(bert, **options)


@pytest.fixture(scope="module")
def documents():
    rows = {"body": ["", "One two. Three four.", None, "Five."], "label": [1, 0, 1, 1]}
    rows["tags"] = [[1], [2, None], [], None]
    return datasets.Dataset.from_dict(rows).cast_column(
        "label", datasets.ClassLabel(names=["n", "y"])
    )


EXPECTED = {
    "body": ["One two. ", "Three four.", "Five."],
    "label": [0, 0, 1],
    "tags": [[2, None], [2, None], None],
    "start": [0, 9, 0],
    "end": [9, 20, 5],
    "n_tokens": [5, 5, 4],
}


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("format", [None, "arrow", "pandas", "numpy", "polars"])
def test_a_map_repeats_the_other_columns(bert, documents, format, batch_size):
    if format in ("pandas", "numpy"):  # they turn a null among numbers into NaN
        documents = documents.remove_columns("tags")
    function = pickle.loads(pickle.dumps(hfplug.chunk_fn(bert, "body", 5, nulls="empty", verify=1)))
    chunks = documents.with_format(format).map(function, batched=True, batch_size=batch_size)
    assert chunks.to_dict() == {name: EXPECTED[name] for name in chunks.column_names}
    assert set(chunks.column_names) == {*documents.column_names, "start", "end", "n_tokens"}
    assert chunks.features["label"] == documents.features["label"]


def test_streams_and_other_ways_to_map(bert, documents):
    function = hfplug.chunk_fn(bert, "body", 5, nulls="empty")
    streamed = documents.to_iterable_dataset().map(function, batched=True)
    assert next(streamed.iter(9)) == EXPECTED
    assert documents.map(lambda batch: {**function(batch)}, batched=True).to_dict() == EXPECTED
    with pytest.raises(ValueError, match="batched=True"):
        documents.map(function)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("format", [None, "arrow", "pandas", "numpy", "polars"])
def test_a_removed_column_is_not_repeated(bert, documents, streaming, format):
    documents = documents.rename_column("tags", "end")
    source = (documents.to_iterable_dataset() if streaming else documents).with_format(format)
    function = hfplug.chunk_fn(bert, "body", 5, nulls="empty")
    with pytest.raises(ValueError, match=r"would replace the columns \['end'\]"):
        list(source.map(function, batched=True))
    chunks = source.map(function, batched=True, remove_columns=["label", "end"]).with_format(None)
    found = next(chunks.iter(9))
    # A stream of tables removes these names from the result as well.
    assert found.keys() | {"end"} == {"body", "start", "end", "n_tokens"}
    assert found == {name: EXPECTED[name] for name in found}


@pytest.mark.parametrize("glyph", ["👍🏽", "👩\u200d🔬", "🇩🇪", "🏴\U000e0067\U000e007f"])
def test_an_emoji_of_several_characters_stays_whole(glyph):
    for limit in range(12, 20):
        (chunks,) = chunks_of("gpt2", [glyph * 6], max_tokens=limit)
        assert all(row["text"].startswith(glyph) for row in chunks)


def test_truncation_and_padding_in_the_file_do_not_hide_tokens(bert, tmp_path):
    """Embedding models often store both in tokenizer.json."""
    stored = tokenizers.Tokenizer.from_str(bert._core.reference.to_str())
    stored.enable_truncation(8)
    stored.enable_padding(length=8)
    stored.save(str(tmp_path / "tokenizer.json"))
    texts = ["One two three. " * 20, "Four"]
    function = hfplug.chunk_fn(tmp_path / "tokenizer.json", max_tokens=20, return_input_ids=True)
    expected = [row for own in chunks_of("bert", texts, max_tokens=20) for row in own]
    found = function({"text": texts})
    assert all(list(found[name]) == [row[name] for row in expected] for name in found)
