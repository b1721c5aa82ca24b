import csv
import json
import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from tests.corpus.read.writing import (
    WRITERS,
    groups,
    json_lines,
    measured,
    parts_of,
    read,
    read_directly,
    small_batches,
    write,
)

ARROW = int(pa.__version__.partition(".")[0])
TEXTS = ["NA", "007", "1e5", "2024-01-02", "", "null", 'a "b", c;\td', "x\ny\r\nz", "é 日本 🙂"] * 3
RECORDS = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]


@pytest.mark.parametrize("compression", ["", ".gz", ".zst"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_texts_for_any_split(tmp_path, suffix, compression):
    path = write(tmp_path / f"a.{suffix}{compression}", RECORDS)
    assert read(path) == read(path, 40) == TEXTS
    (part,) = parts_of(path)
    assert pickle.loads(pickle.dumps(part)).source == part.source  # for a worker


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "feather", "jsonl"])
def test_seekable_formats_divide(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", RECORDS)
    whole, divided = hfplug.plan_shards(path), hfplug.plan_shards(path, min_shards=4)
    assert len(divided.shards) == 4 and divided.total_bytes == whole.total_bytes


@pytest.mark.parametrize("suffix", WRITERS)
def test_groups_are_the_same_strings_in_every_format(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", RECORDS)
    parts = measured(path, group_by="ID").by_group
    sizes = {str(record["id"]): len(record["text"].encode()) for record in RECORDS}
    assert {key: part.bytes for key, part in parts.items()} == sizes


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "json"])
def test_nested_columns_and_nulls(tmp_path, suffix):
    records = [{"doc": {"body": "a"}, "m": {"ok": True}}, {"doc": None, "m": None}] * 2
    path = write(tmp_path / f"a.{suffix}", records)
    assert read(path, column="doc.body") == ["a", None] * 2
    assert groups(path, "m.ok", column="doc.body") == {"true": 2, None: 2}


@pytest.mark.parametrize(
    "kind",
    [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())],
)
def test_every_arrow_type_of_text(tmp_path, kind):
    texts = [text or None for text in TEXTS]
    table = pa.table({"text": pa.array(texts, kind)})
    assert read(table) == texts
    if kind != pa.string_view() or ARROW >= 21:  # older ones cannot write views to Parquet
        pq.write_table(table, tmp_path / "a.parquet")
        assert read(tmp_path / "a.parquet") == texts


@pytest.mark.parametrize("start", [0, 3, 9, 19])
def test_nulls_in_a_slice(start):
    values = ["é", None, "abc", "d", None] * 4
    assert read(pa.array(values)[start:]) == read(iter(values[start:])) == values[start:]


def test_bytes_under_a_null_are_no_text():
    buffers = [b"\x02", np.array([0, 2, 4], np.int32), b"abcd"]
    strings = pa.Array.from_buffers(pa.string(), 2, list(map(pa.py_buffer, buffers)))
    assert read(strings) == [None, "cd"]


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffid,text\r\n1,NA\r\n2,"b\nc"\r\n',
        '\n\nid,text\n\n1,NA\n,\n2,"b\nc"\n\n',
        'id;text\n1;NA\n;\n2;"b\nc"',
        'ID, Text \n1,NA\n2,"b\nc"\n',
        'Reviews\nExported today,\n\nid,text\n1,NA\n2,"b\nc"\n',
        'sep=;\nid;text;;\n1;NA;;\n2;"b\nc"\n',
        'id, text\n1, NA\n2, "b\nc"\n',
        'id,text\r1,NA\r2,"b\nc"\r',
        'Reviews\n\ntext\nNA\n\n"b\nc"\n',
        '# Exported today\ntext\nNA\n"b\nc"\n',
        "\n" * 50 + 'text\nNA\n"b\nc"\n',
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    assert read(write(tmp_path / "a.csv", content)) == ["NA", "b\nc"]


def test_a_long_cell_is_read_without_raising_the_limit_of_the_process(tmp_path):
    limit = csv.field_size_limit()
    assert read(write(tmp_path / "a.csv", "text\n" + "a" * 200_000)) == ["a" * 200_000]
    assert csv.field_size_limit() == limit


def test_tsv_whose_quotes_are_text(tmp_path):
    path = write(tmp_path / "a.tsv", 'text\tn\n"Hi," she said\t1\n"x"\t2\n')
    assert read(path, no_quotes=True) == ['"Hi," she said', '"x"']


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
@pytest.mark.parametrize(
    "content",
    [
        '\ufeff{"text":"a"}\r\n{"text":"b"}\r\n',
        '\n{"text":"a"}\n  \n\n{"text":"b"}',
        '{"Text":"a","x":1}\n{"x":[{}],"Text":"b"}\n',
        '"a"\n"b"\n',
        '{"text":"a"}\r{"text":"b"}\r',
        '[\n{"text":"a"},\n{"text":"b"}\n]\n',
        '{\n"text": [\n"a",\n"b"\n]\n}\n',
    ],
)
def test_json_lines_as_people_save_them(tmp_path, content, suffix):
    path = write(tmp_path / f"a.{suffix}", content)
    assert read(path) == read(path, 5) == ["a", "b"]


def test_records_that_lack_the_column_are_null_in_any_range(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"n":1}\n{"text":"a"}\nnull\n{"n":2}\n')
    assert read(path) == read(path, 1) == [None, "a", None, None]


def test_json_list_under_a_key(tmp_path):
    path = write(tmp_path / "a.json", "\ufeff" + json.dumps({"n": 1, "data": RECORDS}))
    assert read(path, field="data") == TEXTS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "café"),
        ("a.csv.gz", "text\r\ncafé\r\n"),
        ("a.jsonl", '{"text":"café"}\n'),
        ("a.json", '[{"text":"café"}]'),
    ],
)
def test_other_encodings(tmp_path, name, content, encoding):
    assert read(write(tmp_path / name, content.encode(encoding)), encoding=encoding) == ["café"]


def test_a_text_file_is_one_document_kept_as_it_is(tmp_path):
    assert read(write(tmp_path / "a.md", "\ufeffa\r\n\n b\n")) == ["a\r\n\n b\n"]
    assert read(write(tmp_path / "b.txt", "")) == [""]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_an_empty_file_has_no_records(tmp_path, suffix):
    assert read(write(tmp_path / f"a.{suffix}", "")) == []


@given(
    text=st.lists(st.sampled_from(["a", "é", " ", "\n", "\r\n", "\r", "<|e|>", "<|", "-"])).map(
        "".join
    ),
    separator=st.sampled_from([None, "<|e|>", "--", "\n\n", "\n-", "é"]),
    target=st.integers(1, 30),
    block=st.integers(3, 30),
)
def test_text_splits_as_a_regular_expression_does(tmp_path_factory, text, separator, target, block):
    path = write(tmp_path_factory.getbasetemp() / "split.txt", text)
    pattern = r"\r?\n".join(map(re.escape, (separator or "\n").split("\n")))
    pattern = pattern if separator else r"\r\n|\r|\n"
    with pytest.MonkeyPatch.context() as patch:
        small_batches(patch, size=block)
        found = read_directly(path, target, lines=separator is None, separator=separator)
    assert found == [piece for piece in re.split(pattern, text) if piece.strip()]


@given(st.lists(st.none() | st.text(), min_size=1), st.booleans(), st.integers(1, 200))
def test_json_lines_round_trip(tmp_path_factory, texts, escaped, target):
    content = json_lines([{"text": text} for text in texts], ensure_ascii=escaped)
    path = write(tmp_path_factory.getbasetemp() / "trip.jsonl", content)
    assert read_directly(path, target) == texts


@given(st.text(), st.integers(4, 9))
def test_a_long_text_is_read_in_pieces_of_any_size(tmp_path_factory, text, block):
    path = write(tmp_path_factory.getbasetemp() / "long.txt", f"a{text}")
    with pytest.MonkeyPatch.context() as patch:
        small_batches(patch, size=block)
        assert read_directly(path) == [f"a{text}"]
