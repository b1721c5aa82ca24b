"""Files and objects as people really have them."""

import bz2
import io
import json
import lzma
import os
import sys
import zlib

import datasets
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hfplug.corpus.read import listing
from hfplug.errors import SourceError
from tests.corpus.read.writing import (
    CODECS,
    WRITERS,
    batches,
    groups,
    json_lines,
    parts_of,
    read,
    read_directly,
    small_batches,
    write,
)

MAX_DEPTH = 256
TEXTS = ["long " * 3000, "The ferry leaves at noon.", "Il pleut, é."]
RECORDS = [{"text": text} for text in TEXTS]
MANY = [{"text": f"row {n**3}"} for n in range(40_000)]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("name", ["a.jsonl.{}", "a.jsonl", "a.json.gz", "part-00000"])
def test_the_first_bytes_name_the_codec(tmp_path, codec, name):
    members = CODECS[codec](json_lines(RECORDS[:1])) + CODECS[codec](json_lines(RECORDS[1:]))
    (path := tmp_path / name.format(codec)).write_bytes(members)
    assert read(path) == read(path, 20) == TEXTS


def test_zstd_with_a_long_window(tmp_path):
    zstd = pytest.importorskip(
        "backports.zstd" if sys.version_info < (3, 14) else "compression.zstd"
    )
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    (tmp_path / "a.jsonl.zst").write_bytes(packer.compress(json_lines(RECORDS)) + packer.flush())
    assert read(tmp_path / "a.jsonl.zst") == TEXTS


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "lines.txt", "columns.json"])
def test_every_whole_record_before_a_cut_is_kept(tmp_path, name):
    texts = [record["text"] for record in MANY[:3000]]
    content = {
        "lines.txt": "\n".join(texts).encode(),
        "columns.json": json.dumps({"text": texts}).encode(),
    }.get(name) or WRITERS[name[2:]](MANY[:3000])
    packed = CODECS["gz"](content)[:5000]
    (path := tmp_path / f"{name}.gz").write_bytes(packed)
    found = read(path, skip_bad=True, lines=name == "lines.txt")
    begun = zlib.decompressobj(31).decompress(packed).count(b"row ")
    assert found == texts[: len(found)] and begun - 1 <= len(found) <= begun
    with pytest.raises(SourceError, match="cut off.*`skip_bad=True`"):
        read(path, lines=name == "lines.txt")


@pytest.mark.parametrize("codec", ["zst", "xz", "lz4"])
def test_a_cut_in_any_codec(tmp_path, codec):
    packed = CODECS[codec](content := json_lines(MANY))
    (path := tmp_path / f"a.jsonl.{codec}").write_bytes(packed[: len(packed) * 3 // 4])
    found = read_directly(path, skip_bad=True)
    assert len(found) > 20_000 and content.startswith(json_lines([{"text": t} for t in found]))


def test_a_cut_among_the_first_rows_of_a_csv_file(tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(CODECS["gz"](WRITERS["csv"](RECORDS))[:-8])
    assert read(path, skip_bad=True) == TEXTS


def test_a_text_file_that_is_cut_off_keeps_its_start(tmp_path):
    (path := tmp_path / "a.txt.gz").write_bytes(CODECS["gz"](content := json_lines(MANY))[:3000])
    (text,) = read(path, skip_bad=True)
    assert len(text) > 3000 and content.decode().startswith(text)


def test_notes_beside_data_are_left_out_and_named(tmp_path):
    notes = ["LICENSE.txt", "README_zh.txt", "license-mit", "NOTICE", "_SUCCESS"]
    assert set(listing.FILES_TO_IGNORE) >= set(datasets.data_files.FILES_TO_IGNORE)
    notes += ["dataset_infos.json", "config.json", "dataset_dict.json"]
    for name in notes:
        write(tmp_path / name, '{\n "note": 1\n}')
    for data in ("part-00000", "license.jsonl"):
        (path := tmp_path / data).write_bytes(json_lines(RECORDS))
        with pytest.warns(UserWarning) as caught:
            assert read(tmp_path) == TEXTS
        assert all(name in str(caught[0].message) for name in notes)
        path.unlink()
    assert read(tmp_path / "LICENSE.txt") == ['{\n "note": 1\n}']


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "arrow", "feather"])
@pytest.mark.parametrize("name", ["part-00000", "rows.dat", "-"])
def test_a_format_that_no_suffix_names(tmp_path, monkeypatch, suffix, name):
    content = WRITERS[suffix](RECORDS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    (tmp_path / name).write_bytes(content)
    assert read(name) == TEXTS
    if name != "-" and suffix == "jsonl":
        assert read(name, input_format="text") == [content.decode()]


def test_a_first_record_beyond_any_buffer_on_standard_input(monkeypatch):
    content = json_lines([{"id": "x" * 3_000_000, "text": "a"}, *RECORDS])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("-") == ["a", *TEXTS]


def test_text_that_only_looks_like_json(tmp_path):
    for name, text in [("a.map", '{"version": 3}'), ("notes", "{a: 1}"), ("b", "[1] A source")]:
        assert read(write(tmp_path / name, text)) == [text]
    with pytest.raises(SourceError, match="no column 'text'.*'body'"):
        read(write(tmp_path / "part-0", '{"body": "a"}\n'))


def test_a_title_that_may_be_a_header_is_refused(tmp_path):
    path = write(tmp_path / "a.csv", "medium\nimage\ntext\nvideo\n")
    with pytest.raises(SourceError, match="line 3 .*'medium', 'image'.*`column=`"):
        read(path, skip_bad=True)
    assert read(path, column="medium") == ["image", "text", "video"]


def test_records_with_no_data_suffix_are_not_left_out_of_a_folder(tmp_path):
    for name, record in zip(["a.jsonl", "a.jsonl.1", "part-00000"], RECORDS, strict=True):
        (tmp_path / name).write_bytes(json_lines([record]))
    write(tmp_path / "Makefile", "all:")
    with pytest.warns(UserWarning, match="left out 1 file.*Makefile"):
        assert read(tmp_path) == TEXTS


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)


@given(
    rows=st.lists(st.tuples(st.text(), JSON), min_size=1, max_size=5),
    layout=st.sampled_from(["list", "field", "columns", "values"]),
    indent=st.sampled_from([None, 1]),
    escaped=st.booleans(),
    block=st.integers(3, 40),
)
def test_json_is_read_as_python_reads_it(tmp_path_factory, rows, layout, indent, escaped, block):
    records = [{"x": other, "text": text, "y": 2**64 - 1} for text, other in rows]
    values = {
        "list": [records],
        "field": [{"x": rows[0][1], "a": {"b": records}, "n": 1.5e300}],
        "columns": [{key: [record[key] for record in records] for key in records[0]}],
        "values": records,
    }[layout]
    content = "\n".join(json.dumps(v, indent=indent, ensure_ascii=escaped) for v in values)
    path = write(tmp_path_factory.getbasetemp() / "any.json", content)
    with pytest.MonkeyPatch.context() as patch:
        small_batches(patch, size=block)
        found = read_directly(path, field="a.b" if layout == "field" else None)
    assert found == [text for text, _ in rows]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a"])
def test_an_object_of_columns(tmp_path, name):
    columns = {"lang": ["en", "en", "fr"], "version": 1, "text": TEXTS}
    for content in (json.dumps(columns), pd.DataFrame(columns).to_json()):
        path = write(tmp_path / name, content)
        assert read(path) == read(path, 100) == TEXTS
        assert groups(path, "lang") == {"en": 2, "fr": 1}
    with pytest.raises(SourceError, match="differ in length"):
        groups(write(tmp_path / name, json.dumps(columns | {"lang": ["en"]})), "lang")
    with pytest.raises(SourceError, match="neither text"):
        read(write(tmp_path / name, json_lines([columns] * 2)))


def test_a_lone_surrogate_in_a_list_is_a_bad_record(tmp_path):
    path = write(tmp_path / "a.json", '[\n{"text": "cut \\ud83d here"}, {"text": "b"}\n]')
    with pytest.raises(SourceError, match="row 0: .*lone surrogate"):
        read(path)
    assert read(path, skip_bad=True) == ["b"]


@pytest.mark.parametrize("layout", ['[{"text":"a"},%s]', '{"text":"a"}\n%s\n', "%s"])
@pytest.mark.parametrize(("opening", "closing"), [('{"x":', "}"), ("[", "]")])
def test_the_limit_of_nesting(tmp_path, layout, opening, closing):
    def nested(depth):
        record = f'{{"x":{opening * (depth - 1)}1{closing * (depth - 1)},"text":"b"}}'
        return write(tmp_path / "a.json", layout % record)

    assert read(nested(MAX_DEPTH))[-1] == "b"
    if not layout.startswith("[") and int(pa.__version__.partition(".")[0]) < 27:
        pytest.skip("this Arrow passes over an unwanted field of any depth, in linear time")
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(SourceError, match=f"nested more than {MAX_DEPTH} levels"):
            read(nested(depth))


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz", "a.json", "a.csv", "a.txt", "a"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 17\n"
    (tmp_path / name).write_text(pointer)
    with pytest.raises(SourceError, match=f"{name} is a Git LFS pointer"):
        read(tmp_path / name, skip_bad=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\n".join(json.dumps(record, indent=1) for record in MANY[:200])),
        ("a.jsonl", '{"text": 1}\n' * 3),
        ("a.jsonl", '{"text": "a"}\n'.encode("utf-16")),
        ("a.parquet", "text\na\n"),
    ],
)
def test_skipping_is_not_suggested_where_nothing_would_be_left(tmp_path, name, content):
    with pytest.raises(SourceError) as raised:
        read(write(tmp_path / name, content))
    assert "skip_bad" not in str(raised.value)


@pytest.mark.parametrize("suffix", [*WRITERS, "txt"])
def test_hive_partitions_are_columns(tmp_path, suffix):
    for folder in ("lang=a%2Fb", "lang=en/year=1", "lang=__HIVE_DEFAULT_PARTITION__"):
        write(tmp_path / folder / f"a.{suffix}", "a" if suffix == "txt" else RECORDS[:1])
    assert groups(tmp_path, "lang") == {None: 1, "a/b": 1, "en": 1}
    if suffix != "txt":
        own = write(tmp_path / "lang=en" / f"b.{suffix}", [{"text": "a", "lang": "own"}])
        assert groups(own, "lang") == {"own": 1}


def test_lazy_tables(tmp_path):
    table = pa.table({"n": [1, 2, 3], "text": TEXTS})
    pq.write_table(table, tmp_path / "a.parquet")
    dataset = pa.dataset.dataset(tmp_path)
    for source in (polars.scan_parquet(tmp_path), table.to_reader(), dataset, dataset.scanner()):
        assert read(source) == TEXTS
    pq.write_to_dataset(table, tmp_path / "hive", ["n"])
    hive = pa.dataset.dataset(tmp_path / "hive", partitioning="hive")
    assert groups(hive, "n") == groups(pa.dataset.dataset(table), "n") == dict.fromkeys("123", 1)
    assert read(hive.filter(pa.dataset.field("n") > 1)) == TEXTS[1:]
    assert groups(polars.from_arrow(table).lazy().filter(polars.col("n") > 1), "n") == {
        "2": 1,
        "3": 1,
    }


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this datasets has no Json feature")
def test_fields_inside_a_json_feature(tmp_path):
    rows = [{"text": text, "by": {"n": n}} for n, text in enumerate(TEXTS)] + [None]
    features = datasets.Features({"meta": datasets.Json()})
    dataset = datasets.Dataset.from_dict({"meta": rows}, features=features)
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for source in (
        dataset,
        dataset.to_iterable_dataset(),
        tmp_path / "a.parquet",
        tmp_path / "saved",
    ):
        assert read(source, 100, column="meta.text") == [*TEXTS, None]
        assert groups(source, "meta.by.n", column="meta.text") == dict.fromkeys([*"012", None], 1)
        with pytest.raises(SourceError, match="no column 'meta.body'.*'meta.text'"):
            read(source, column="meta.body")


def test_a_transform_gives_the_documents():
    dataset = datasets.Dataset.from_dict({"a": TEXTS, "b": ["1", "2", "3"]})
    joined = dataset.with_transform(lambda rows: {"text": list(map(str.__add__, *rows.values()))})
    expected = [f"{text}{n}" for n, text in enumerate(TEXTS, 1)]
    assert read(joined) == read(joined, 10) == expected
    with pytest.raises(SourceError, match="no column 'a'.*'text'"):
        read(joined, column="a")


@pytest.mark.parametrize("layout", ["clustered", "plain", "repeated", "categorical"])
def test_parquet_is_read_in_bounded_memory(tmp_path, layout):
    long = [f"{n if layout in ('clustered', 'plain') else 0:04}" * 12_500 for n in range(1200)]
    texts = pa.array(["a"] * 50_000 + long)
    table = pa.table({"text": texts.dictionary_encode() if layout == "categorical" else texts})
    pq.write_table(
        table, tmp_path / "a.parquet", write_batch_size=16, use_dictionary=layout != "plain"
    )
    before, peak, size = pa.total_allocated_bytes(), 0, 0
    for batch in batches(*parts_of(tmp_path / "a.parquet")):
        peak, size = max(peak, pa.total_allocated_bytes() - before), size + batch.texts.nbytes
    assert size == 50_000 + 1200 * 50_000 and peak < size // 2


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_parquet_keeps_its_order_over_steps_of_any_size(tmp_path, use_dictionary):
    texts = [str(n) * (150_000 if n % 9000 == 7 else 1) for n in range(50_000)]
    table = pa.table({"text": texts})
    pq.write_table(table, tmp_path / "a.parquet", 7000, use_dictionary=use_dictionary)
    assert read_directly(tmp_path / "a.parquet") == texts


@pytest.mark.parametrize("codec", [bz2, lzma])
def test_no_later_stream_of_an_archive_is_lost(tmp_path, codec):
    first, second = (codec.compress(json_lines(each)) for each in (RECORDS[:1], RECORDS[1:]))
    path = tmp_path / "a.jsonl"
    path.write_bytes(first + bytes(8) + second + bytes(4))
    assert read(path) == TEXTS
    path.write_bytes(first + b"?" + second[1:])
    with pytest.raises(SourceError, match="cut off or damaged"):
        read(path)


def test_parquet_takes_a_new_batch_size_while_it_is_read(tmp_path):
    pq.write_table(pa.table({"n": range(9)}), tmp_path / "a.parquet")
    file = pq.ParquetFile(tmp_path / "a.parquet")
    rows = file.iter_batches(1)
    next(rows)
    file.reader.set_batch_size(5)
    assert list(map(len, rows)) == [5, 3]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv.zst", "a.json", "a.parquet", "a.arrow"])
def test_progress_moves_inside_a_file_and_adds_up_to_its_size(tmp_path, monkeypatch, name):
    small_batches(monkeypatch, size=20_000)
    monkeypatch.setattr("hfplug.corpus.read.formats.parquet.BATCH_BYTES", 20_000)
    records = [{"text": os.urandom(2000).hex()} for _ in range(300)]
    (part,) = parts_of(write(tmp_path / name, records))
    steps = []
    list(batches(part, steps.append))
    assert sum(steps) == part.size and min(steps) >= 0 and max(steps) < part.size // 2


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "parquet", "json", "csv"])
@pytest.mark.parametrize("as_url", [False, True])
def test_a_file_that_changes_while_it_is_read_is_not_skipped(tmp_path, suffix, as_url):
    path = write(tmp_path / f"a.{suffix}", RECORDS)
    (part,) = parts_of(path.as_uri() if as_url else path, skip_bad=True)
    reading = batches(part)
    next(reading)
    os.utime(path, (1, 1))
    for attempt in (lambda: list(reading), part.check_unchanged):
        with pytest.raises(SourceError, match=f"a.{suffix} changed while"):
            attempt()


def test_the_local_file_behind_any_name(tmp_path):
    path = write(tmp_path / "a b" / "a.jsonl", RECORDS)
    for name in (path, path.as_uri(), f"local://{path.parent}", f"simplecache::file://{path}"):
        assert parts_of(name)[0].local_paths == (str(path),)
