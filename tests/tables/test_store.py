"""Tables on disk are only a cache: no state of the folder changes an id."""

import pickle

import pytest

from hfplug.backends.loading import load_tables
from hfplug.spec.source import Source
from hfplug.tables import store
from tests import references
from tests.engine import checks

TEXT = "Stored tables give the same ids, naïve or not."


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HFPLUG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source():
    return Source(references.tokenizer_path("bert").read_bytes())


def assert_loads(source):
    checks.assert_same_ids(checks.native(source), references.reference("bert"), [TEXT])


def test_tables_are_kept_by_content_and_engine_version(folder, source, monkeypatch):
    assert store.read_tables(source) is None
    assert_loads(source)
    assert store.read_tables(source) is not None
    assert_loads(source)
    assert store.read_tables(Source(source.text + b" ")) is None
    monkeypatch.setattr(store, "ENGINE_VERSION", "another")
    assert store.read_tables(source) is None


def test_a_compiled_engine_does_not_take_the_few_seeds_of_another(folder, source, monkeypatch):
    monkeypatch.setattr(store, "COMPILED", False)
    load_tables(source)
    monkeypatch.setattr(store, "COMPILED", True)
    assert store.read_tables(source) is None


def test_encoded_text_leaves_no_trace_in_the_tables(folder, source):
    backend = checks.native(source)
    [path] = folder.iterdir()
    stored = path.read_bytes()
    checks.assert_same_ids(backend, references.reference("bert"), [TEXT])
    store.write_tables(source, backend._tables)
    assert [file.read_bytes() for file in folder.iterdir()] == [stored]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:100_000] + bytes([data[100_000] ^ 1]) + data[100_001:],
        lambda data: data.replace(b'"count": 2', b'"count": 1', 1),
        lambda data: pickle.dumps({"steps": []}),
    ],
)
def test_a_damaged_file_is_built_again(folder, source, damage):
    assert_loads(source)
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert store.read_tables(source) is None
    assert_loads(source)
    assert store.read_tables(source) is not None


def test_a_folder_that_cannot_be_written(folder, source):
    folder.write_text("a file is in the way")
    assert_loads(source)


def test_only_the_newest_files_stay(folder, source, monkeypatch):
    monkeypatch.setattr(store, "MOST_FILES", 2)
    tables = load_tables(source)
    (folder / "tables-of-mine.npz").write_text("mine")
    for spaces in range(4):
        store.write_tables(Source(source.text + b" " * spaces), tables)
    assert len(list(folder.glob("*.bin"))) == 2
    assert (folder / "tables-of-mine.npz").read_text() == "mine"
