"""Columns that are kept beside the documents, and those that go with chats."""

import json

import datasets
import pyarrow as pa
import pytest

from hfplug.corpus.read import open_corpus
from hfplug.errors import SourceError
from tests.corpus.read.writing import WRITERS, read, small_batches, spelled, tokenized, write

RECORDS = [{"id": n, "text": f"text {n}", "meta": {"url": f"u{n}"}} for n in range(20)]
TEMPLATE = (
    "{% for m in messages %}{% if m.content == 'no' %}{{ raise_exception('never') }}{% endif %}"
    "{{ m.role }}:{{ m.content }};{% endfor %}{{ tools | map(attribute='name') | join }}{{ mood }}"
)


def kept(source, *names, target=60, **options):
    return tokenized(source, target, keep=names, **options)[1].select(names)


@pytest.mark.parametrize("suffix", WRITERS)
def test_kept_columns_in_every_format(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", RECORDS)
    if suffix in ("csv", "tsv"):
        assert kept(path, "id").to_pydict() == {"id": [str(n) for n in range(20)]}
    else:
        expected = [record | {"meta.url": record["meta"]["url"]} for record in RECORDS]
        assert kept(path, "id", "text", "meta", "meta.url").to_pylist() == expected
    with pytest.raises(SourceError, match="no column 'url'.*`keep=`"):
        kept(path, "url")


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
    small_batches(monkeypatch, size=8)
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


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "json", "csv"])
@pytest.mark.parametrize("as_strings", [False, True])
def test_chats_with_their_columns_and_a_refused_one(tmp_path, suffix, as_strings):
    rows = CHATS
    if as_strings or suffix == "csv":
        rows = [{k: v if k == "n" else v and json.dumps(v) for k, v in r.items()} for r in CHATS]
    path = write(tmp_path / f"a.{suffix}", rows)
    place = {"jsonl": "line 2", "csv": "line 3"}.get(suffix, "row 1")
    with pytest.raises(SourceError, match=f"{place}: .*refuses.*never.*`skip_bad=True`"):
        read(path, template=TEMPLATE)
    output, table = tokenized(path, template=TEMPLATE, column="messages", keep=["n"], skip_bad=True)
    assert list(map(spelled, table["input_ids"].to_pylist())) == ["user:a;", "user:b;f!"]
    assert place in output.messages[0] and list(map(int, table["n"].to_pylist())) == [0, 2]


def test_json_in_a_column_of_texts_stays_text():
    text = json.dumps(chat("a"))
    assert read([{"content": text}], template=TEMPLATE, column="content") == [text]


def test_texts_and_chats_in_one_column():
    rows = [None, "a", chat("b"), None, 5, None, json.dumps(chat("c")), "d"]
    found = read(rows, template=TEMPLATE, column="messages", skip_bad=True)
    assert found == [None, "a", "user:b;", None, None, "user:c;", "d"]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "csv", "objects"])
@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"messages": json.dumps(chat("a")), "system": "s"}, "system:s;user:a;"),
        ({"instruction": "a", "input": "", "output": "b"}, "user:a;assistant:b;"),
        ({"Prompt": "a", "Completion": "b"}, "ab<end>"),
    ],
)
def test_the_usual_columns_of_chats_need_no_name(tmp_path, suffix, row, text):
    rows = [{"id": n} | row for n in range(30)]
    source = rows if suffix == "objects" else write(tmp_path / f"a.{suffix}", rows)
    assert read(source, 1000, template=TEMPLATE) == [text] * 30


def test_a_named_column_or_one_of_text_is_read_alone_unless_labels_are_asked_for(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"prompt": "a", "completion": "b", "text": "c"}])
    assert read(path) + read(path, column="prompt") == ["c", "a"]
    for column in ("text", "prompt"):
        table = tokenized(path, column=column, return_labels=True)[1]
        assert table["labels"].to_pylist() == [[-100, ord("b"), 256]]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"text": "a"}, "text"),
        ({"text": chat("a")}, "chats"),
        ({"prompt": "a", "completion": "b"}, "completions"),
    ],
)
def test_a_look_at_a_stream_loses_no_row(monkeypatch, row, kind):
    small_batches(monkeypatch, rows=7)
    corpus, found = open_corpus(iter([dict.fromkeys(row)] * 10 + [row] * 40)).peek()
    assert (
        found == kind
        and tokenized(corpus, template=TEMPLATE, return_labels=False)[0].documents == 50
    )


def test_a_message_that_the_template_drops(tmp_path):
    template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    rows = [{"messages": [*chat("Hello"), {"role": "pilot", "content": "Ahoy"}]}]
    path = write(tmp_path / "a.jsonl", rows)
    with pytest.raises(SourceError, match="line 1: .*pilot.*allow_dropped=True"):
        read(path, template=template)
    assert read(path, template=template, allow_dropped=True) == ["Hello"]


def test_each_turn_of_a_split_chat_keeps_its_columns():
    turn = [*chat("a"), {"role": "assistant", "content": "b"}]
    rows = [{"messages": turn * n, "n": n} for n in (2, 1)]
    table = tokenized(rows, template=TEMPLATE, split_turns=True, keep=["n"])[1]
    assert table["n"].to_pylist() == [2, 2, 1]
    texts = list(map(spelled, table["input_ids"].to_pylist()))
    assert texts == ["user:a;assistant:b;" * n for n in (1, 2, 1)]
