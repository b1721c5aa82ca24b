"""Columns that are kept beside the documents, and those that go with chats."""

import json

import datasets
import pyarrow as pa
import pytest

from hfplug.chat import ChatOptions
from hfplug.corpus.read import ReadOptions, open_corpus, separated
from hfplug.errors import SourceError
from tests.corpus.read.writing import WRITERS, any_core, batches, write

RECORDS = [{"id": n, "text": f"text {n}", "meta": {"url": f"u{n}"}} for n in range(20)]
TEMPLATE = (
    "{% for m in messages %}{% if m.content == 'no' %}{{ raise_exception('never') }}{% endif %}"
    "{{ m.role }}:{{ m.content }};{% endfor %}{{ tools | map(attribute='name') | join }}{{ mood }}"
)


def kept(source, *names, target=60, **options):
    found = [batch for batch in batches(source, target, names, **options) if not batch.skipped]
    assert all(len(batch.kept) == len(batch.texts) for batch in found)
    return pa.Table.from_batches([batch.kept for batch in found])


@pytest.mark.parametrize("suffix", WRITERS)
def test_kept_columns_in_every_format(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", RECORDS)
    if suffix in ("csv", "tsv"):
        assert kept(path, "id").to_pydict() == {"id": [str(n) for n in range(20)]}
    else:
        expected = [record | {"meta.url": record["meta"]["url"]} for record in RECORDS]
        assert kept(path, "id", "text", "meta", "meta.url").to_pylist() == expected
    with pytest.raises(SourceError, match="no column 'url'.*`keep=`"):
        open_corpus(path).keeping(["url"])


def test_kept_columns_of_objects():
    dataset = datasets.Dataset.from_list(RECORDS)
    for source in (iter(RECORDS), dataset, dataset.to_iterable_dataset(), dataset.data.table):
        assert kept(source, "id")["id"].to_pylist() == list(range(20))
    with pytest.raises(SourceError, match="no columns for `keep=`"):
        kept(["a"], "id")


def test_kept_values_stay_with_their_rows_past_bad_records(tmp_path):
    table = pa.table({"text": [b"a", b"\xff", None], "id": pa.array([0, 1, 2], pa.int8())})
    assert kept(table, "id", skip_bad=True) == table.select(["id"]).take([0, 2])
    path = write(tmp_path / "a.jsonl", '{"text":"a","id":0}\n{\n{"text":"b"}\n{"id":3}\n')
    assert kept(path, "id", skip_bad=True)["id"].to_pylist() == [0, None, 3]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2**64 - 1], None),
        ([None, 7], None),
        ([1, 0.5], None),
        ([1, "007"], ["1", "007"]),
        ([{"a": 1}, {"b": "c"}], [{"a": 1, "b": None}, {"a": None, "b": "c"}]),
        ([[], [1]], None),
    ],
)
def test_files_agree_on_one_type(tmp_path, values, expected):
    for number, value in enumerate(values):
        write(tmp_path / f"{number}.jsonl", [{"text": "a", "x": value}])
    assert kept(tmp_path, "x")["x"].to_pylist() == (expected or values)


@pytest.mark.parametrize("values", [[1, 0.5], [1, "007"], [{"a": 1}, {"a": 1, "b": 2}]])
def test_a_late_value_that_would_change_stops_the_run(tmp_path, monkeypatch, values):
    monkeypatch.setattr(separated, "BATCH_BYTES", 8)
    with pytest.raises(SourceError, match="column 'x' holds"):
        kept(write(tmp_path / "a.jsonl", [{"text": "a", "x": x} for x in values]), "x")


def chat(content):
    return [{"role": "user", "content": content}]


CHATS = [
    {"messages": chat("a"), "tools": None, "chat_template_kwargs": None, "n": 0},
    {"messages": chat("no"), "tools": None, "chat_template_kwargs": None, "n": 1},
    {
        "messages": chat("b"),
        "tools": [{"name": "f"}],
        "chat_template_kwargs": {"mood": "!"},
        "n": 2,
    },
]


def rendered(source, column="messages", **options):
    (part,) = open_corpus(source, ReadOptions(column=column, **options)).keeping(["n"]).parts
    return list(part.read(any_core(), chat=ChatOptions(chat_template=TEMPLATE)))


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "json", "csv"])
@pytest.mark.parametrize("as_strings", [False, True])
def test_chats_with_their_columns_and_a_refused_one(tmp_path, suffix, as_strings):
    rows = CHATS
    if as_strings or suffix == "csv":
        rows = [{k: v if k == "n" else v and json.dumps(v) for k, v in r.items()} for r in CHATS]
    path = write(tmp_path / f"a.{suffix}", rows)
    place = {"jsonl": "line 2", "csv": "line 3"}.get(suffix, "row 1")
    with pytest.raises(SourceError, match=f"{place}: .*refuses.*never.*`skip_bad=True`"):
        rendered(path)
    first, skipped, last = rendered(path, skip_bad=True)
    assert first.texts.strings() + last.texts.strings() == ["user:a;", "user:b;f!"]
    assert place in str(skipped.skipped[0]) and int(last.kept["n"][0].as_py()) == 2


def test_json_in_a_column_of_texts_stays_text():
    text = json.dumps(chat("a"))
    (batch,) = rendered([{"content": text, "n": 0}], "content")
    assert batch.texts.strings() == [text] and not batch.templated
