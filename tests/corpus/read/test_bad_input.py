import datasets
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.errors import SourceError
from tests.corpus.read.writing import (
    WRITERS,
    groups,
    read,
    read_directly,
    small_batches,
    tokenized,
    write,
)

RECORDS = [{"text": f"document {index**5}"} for index in range(300)]
GOOD = b'{"text":"a"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message", "kept"),
    [
        ("a.jsonl", GOOD * 30 + b'\n{"text":"b\n' + GOOD, "line 32: .*not valid JSON", 31),
        ("a.jsonl", GOOD * 30 + b'{"text":"\xe9"}\n', "line 31: .*not UTF-8.*`encoding=`", 30),
        ("a.jsonl", GOOD + b'{"text":"\\ud800"}\n', "line 2: .*lone surrogate", 1),
        ("a.jsonl", GOOD + b'{"text":"\\udc00"}\n', "line 2: .*lone surrogate", 1),
        ("a.jsonl", GOOD + b'{"text":7}\n' + GOOD, "line 2: 7 is neither text.*`column=`", 2),
        ("a.jsonl", GOOD + GOOD.strip() + GOOD, "line 2: .*Extra data", 1),
        ("a.jsonl", b"Title\n" + GOOD, "line 1: .*not valid JSON", 1),
        ("a.json", b'[{"text":"a"},\n{"text":', "row 1: .*not valid JSON", 1),
        ("a.json", b'[{"text":"a"},\n{"text":"\xe9"}]', "row 1: .*`encoding=`", 1),
        ("a.csv", b'n,text\n1,"a\nb"\n2,caf\xe9\n', "line 4: .*not UTF-8.*`encoding=`", 1),
        ("a.csv", b"\xe9,text\n\xe9,a\n2,\xe9\n", "line 3: .*not UTF-8", 1),
        ("a.csv", b"n,text\n1,a,b\n2,c\n", "line 2: the row has 3 cell.*`delimiter=`", 1),
        ("a.csv", b"text,n\na,1\nTotal\n", "line 3: the row has 1 cell", 1),
        ("a.csv", b'n,text\n1,a\n2,"b\n3,c\n', "line 3: .*not closed.*`no_quotes=True`", 1),
        ("a.txt", b"a\nb\ncaf\xe9\n", "line 3: .*not UTF-8.*`encoding=`", 0),
        ("a.txt", "é".encode()[:1], "line 1: .*not UTF-8", 0),
    ],
)
@pytest.mark.parametrize("target", [50, 1 << 30])
def test_a_fault_is_named_or_skipped(tmp_path, name, content, message, kept, target):
    path = write(tmp_path / name, content)
    with pytest.raises(SourceError, match=f"{name}, {message}") as raised:
        read(path, target)
    assert ("`skip_bad=True`" in str(raised.value)) == (kept > 0)
    output, _ = tokenized(path, target, skip_bad=True)
    assert (output.documents, output.skipped) == (kept, 1)


@pytest.mark.parametrize("options", [{"lines": True}, {"separator": "\n-"}, {}])
def test_bad_bytes_far_into_a_text_file(tmp_path, monkeypatch, options):
    small_batches(monkeypatch, size=64)
    path = write(tmp_path / "a.txt", "-é\n".encode() * 99 + b"-\xff\n")
    with pytest.raises(SourceError, match="a.txt, line 100: .*`encoding=`"):
        read(path, 100, **options)


@pytest.mark.parametrize(
    "name", ["a.jsonl.gz", "a.jsonl.zst", "a.csv.gz", "a.json.zst", "a.parquet", "a.feather"]
)
def test_a_file_that_is_cut_off(tmp_path, name):
    path = write(tmp_path / name, RECORDS)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SourceError, match=f"{name}: the file is cut off"):
        read(path)
    (message,) = tokenized(path, skip_bad=True)[0].messages
    assert "cut off" in message


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_missing_column(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", [{"kind": "text", "body": "a"}] * 2)
    with pytest.raises(SourceError, match="no column 'text'.*'kind', 'body'.*`column=`"):
        read(path, skip_bad=True)
    with pytest.raises(SourceError, match="no column 'language'.*`group_by=`"):
        groups(path, "language", column="body")


def test_records_under_a_key_that_is_not_given(tmp_path):
    path = write(tmp_path / "a.json", '{"data": [{"text": "a"}]}')
    with pytest.raises(SourceError, match="'data' lists the records.*`field=`"):
        read(path)
    with pytest.raises(SourceError, match="no records under 'rows'"):
        read(path, field="rows")


def test_places_that_hold_nothing(tmp_path, monkeypatch):
    def refuse(name, subset):
        raise FileNotFoundError("not on the hub")

    monkeypatch.setattr(datasets, "load_dataset_builder", refuse)
    for location, message in [
        ("nothing.jsonl", "no file or folder nothing.jsonl. Check"),
        ("some/thing", "no file or folder some/thing, .*not on the hub"),
        (f"{tmp_path}/*.csv", r"No file matches .*\*.csv"),
        (tmp_path, "has no files"),
        ("nowhere://a/b", "Protocol not known"),
    ]:
        with pytest.raises(SourceError, match=message):
            read(location)


def test_bad_python_values():
    with pytest.raises(SourceError, match="row 1: 5 is neither text"):
        read(["a", 5])
    with pytest.raises(SourceError, match="row 1: the text has a lone surrogate"):
        read(["a", "\ud800"])
    for column in ([b"a", b"\xff"], pa.array([b"a", b"\xff"])):
        with pytest.raises(SourceError, match="row 1: the bytes are not UTF-8"):
            read(column)
    with pytest.raises(SourceError, match="holds int64, not text"):
        read(pa.array([1]))
    with pytest.raises(TypeError, match="not int"):
        read(5)


@given(st.sampled_from([*WRITERS, "jsonl.gz"]), st.floats(0, 0.999), st.binary(max_size=4))
def test_damage_anywhere_gives_texts_or_a_source_error(tmp_path_factory, suffix, place, junk):
    path = write(tmp_path_factory.getbasetemp() / f"damaged.{suffix}", RECORDS[:9])
    content = path.read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + junk + content[at + max(len(junk), 1) :])
    try:
        texts = read_directly(path)
    except SourceError as error:
        assert path.name in str(error)
    else:
        assert all(isinstance(text, str | None) for text in texts)


@pytest.mark.parametrize("function", ["stats", "tokenize", "plan_shards", "train_bpe"])
def test_a_mistyped_keyword_names_the_function_that_was_called(function, gpt2, tmp_path):
    rest = {"stats": [gpt2], "tokenize": [gpt2, tmp_path]}.get(function, [])
    with pytest.raises(TypeError, match=rf"^{function}\(\) .* 'colum'. Did you mean 'column'"):
        getattr(hfplug, function)(["a"], *rest, colum="body")


def test_a_mistyped_keyword_may_be_one_of_the_function_itself(gpt2):
    with pytest.raises(TypeError, match="Did you mean 'workers'"):
        hfplug.stats(["a"], gpt2, worker=1)
