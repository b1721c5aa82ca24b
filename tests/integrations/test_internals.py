"""These fail when a library changes what hfplug leans on, and try the slower ways."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pyarrow as pa
import pytest
import transformers
from datasets.fingerprint import Hasher

import hfplug
from hfplug.errors import FallbackWarning
from hfplug.integrations import datasets_internals as internals
from hfplug.integrations import tokenizers_internals
from hfplug.integrations.transformers import probe
from hfplug.parallel.batch.meanwhile import set_chore, waiting_chore
from tests.integrations.transformers.comparing import assert_same_call
from tests.integrations.transformers.test_lifecycle import MODELS, TEXT, assert_follows, tiny
from tests.references import reference_ids, tokenizer_path


def test_the_installed_libraries_are_as_assumed():
    assert internals.IS_KNOWN and datasets.arrow_dataset.ArrowWriter is internals.MapWriter
    assert tokenizers_internals.addresses_identify_models()
    assert probe.hook_agrees()
    kind = type("Kind", (list,), {})
    internals.hash_as(kind, len)
    assert Hasher.hash(kind([1])) == Hasher.hash(kind([2])) != Hasher.hash(kind())


def test_a_new_model_is_noticed_without_addresses(monkeypatch):
    monkeypatch.setattr(tokenizers_internals, "addresses_identify_models", lambda: False)
    monkeypatch.delattr(tokenizers_internals, "_address")
    assert_follows(tiny(), lambda t: setattr(t.backend_tokenizer, "model", MODELS["bpe"](True)))


def test_a_call_does_not_write_to_the_model(monkeypatch):
    plugged = hfplug.plug(tiny("wordpiece"))
    kind = type(plugged.backend_tokenizer.model)
    monkeypatch.setattr(kind, "__setattr__", lambda *args: pytest.fail("written"), raising=False)
    assert_same_call(tiny("wordpiece"), plugged, TEXT)


@pytest.fixture
def newer_transformers(monkeypatch):
    monkeypatch.setitem(probe.NEWEST_KNOWN, probe.transformers, (1, 0))
    probe.hook_agrees.cache_clear()
    yield
    probe.hook_agrees.cache_clear()


def test_a_newer_transformers_that_works_as_before_runs_natively(newer_transformers):
    assert_same_call(tiny(), hfplug.plug(tiny()), TEXT)


def test_a_newer_transformers_that_differs_is_left_to_itself(newer_transformers, monkeypatch):
    convert = transformers.PreTrainedTokenizerFast._convert_encoding

    def reversed_ids(*args, **kwargs):
        columns, rows = convert(*args, **kwargs)
        columns["input_ids"][0].reverse()
        return columns, rows

    monkeypatch.setattr(transformers.PreTrainedTokenizerFast, "_convert_encoding", reversed_ids)
    with pytest.warns(FallbackWarning, match="needs a newer hfplug"):
        plugged = hfplug.plug(tiny())
    assert plugged(TEXT) == tiny()(TEXT)


def test_a_datasets_that_differs_is_given_lists():
    script = (
        "import sys, datasets, hfplug\n"
        "datasets.formatting.formatting.LazyRow.__name__ = 'Renamed'\n"
        "fn = hfplug.tokenize_fn(sys.argv[1])\n"
        "ds = datasets.Dataset.from_dict({'text': ['a b', 'c']})\n"
        "print([ds.map(fn, batched=batched)[:]['input_ids'] for batched in (True, False)])"
    )
    command = [sys.executable, "-c", script, tokenizer_path("gpt2")]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert run.stdout.strip() == str([reference_ids("gpt2", ["a b", "c"])] * 2)
    assert "FallbackWarning" in run.stderr


def test_the_writer_looks_at_no_row(gpt2, monkeypatch):
    monkeypatch.setattr(internals.Column, "__iter__", lambda rows: pytest.fail("looked at"))
    ds = datasets.Dataset.from_dict({"text": ["a b"]}).map(hfplug.tokenize_fn(gpt2), batched=True)
    assert ds[:]["input_ids"] == reference_ids("gpt2", ["a b"])


TEXTS = [f"row {number}" for number in range(12)]


@pytest.mark.parametrize("run_early", [True, False])
def test_a_write_that_waits_keeps_its_place(gpt2, run_early):
    tokenize, waited = hfplug.tokenize_fn(gpt2), []

    def function(batch, indices):
        if chore := waiting_chore.get():
            waited.append(indices[0])
            for _ in range(2 * run_early):
                set_chore(None)
                chore.run()
        result = tokenize(batch)
        return pa.table({"text": batch["text"], **result}) if indices[0] == 6 else result

    ds = datasets.Dataset.from_dict({"text": TEXTS})
    ds = ds.map(function, batched=True, batch_size=2, with_indices=True, new_fingerprint="a")
    assert (ds[:]["text"], ds[:]["input_ids"]) == (TEXTS, reference_ids("gpt2", TEXTS))
    assert waited == [2, 4, 6, 10] and waiting_chore.get() is None


@pytest.mark.parametrize("buffer", [np.zeros(2, int), [0, 0]])
def test_a_buffer_that_the_user_fills_again_is_written_as_it_was(gpt2, buffer):
    tokenize = hfplug.tokenize_fn(gpt2)

    def function(batch, indices):
        buffer[:] = indices
        result = tokenize(batch)
        result["index"] = buffer
        return result

    ds = datasets.Dataset.from_dict({"text": TEXTS})
    ds = ds.map(function, batched=True, batch_size=2, with_indices=True, new_fingerprint="a")
    assert ds[:]["index"] == list(range(12))


@pytest.mark.parametrize("failing", [1, 3, 6])
def test_a_write_that_fails_late_stops_the_map(gpt2, monkeypatch, failing):
    tokenize, written = hfplug.tokenize_fn(gpt2), []

    def write_to_a_full_disk(*args):
        written.append(args)
        if len(written) == failing:
            raise OSError("No space left on device")

    def function(batch):
        if chore := waiting_chore.get():
            chore.run()
        return tokenize(batch)

    monkeypatch.setattr(internals.MapWriter, "_write_converted", write_to_a_full_disk)
    ds = datasets.Dataset.from_dict({"text": TEXTS})
    with pytest.raises(OSError, match="No space"):
        ds.map(function, batched=True, batch_size=2, new_fingerprint="a")


@pytest.mark.parametrize("swallowed", [(), KeyboardInterrupt])
def test_ctrl_c_in_a_late_write_stops_the_map(gpt2, monkeypatch, tmp_path, swallowed):
    tokenize, write = hfplug.tokenize_fn(gpt2), internals.MapWriter._write_converted

    def interrupt_one(writer, batch, *args):
        if batch["index"][0] == 4:
            raise KeyboardInterrupt
        write(writer, batch, *args)

    def function(batch, indices):
        with contextlib.suppress(swallowed):
            if chore := waiting_chore.get():
                chore.run()
        return {**tokenize(batch), "index": indices}

    monkeypatch.setattr(internals.MapWriter, "_write_converted", interrupt_one)
    ds = datasets.Dataset.from_dict({"text": TEXTS})
    options = {"new_fingerprint": "a", "cache_file_name": str(tmp_path / "a.arrow")}
    with pytest.raises(KeyboardInterrupt):
        ds.map(function, batched=True, batch_size=2, with_indices=True, **options)
    assert not list(tmp_path.iterdir())


def test_only_the_thread_of_a_map_writes_its_batches(gpt2, monkeypatch):
    tokenize, write, writers = hfplug.tokenize_fn(gpt2), internals.MapWriter._write_converted, set()

    def note_the_thread(*args):
        writers.add(threading.current_thread())
        write(*args)

    def function(batch):
        if chore := waiting_chore.get():  # `asyncio.to_thread` takes it along
            with ThreadPoolExecutor(1) as pool:
                pool.submit(chore.run).result()
        return tokenize(batch)

    monkeypatch.setattr(internals.MapWriter, "_write_converted", note_the_thread)
    ds = datasets.Dataset.from_dict({"text": TEXTS})
    ds = ds.map(function, batched=True, batch_size=2, new_fingerprint="a")
    assert ds[:]["input_ids"] == reference_ids("gpt2", TEXTS)
    assert writers == {threading.current_thread()}


def test_a_map_inside_a_map(gpt2):
    tokenize, options = hfplug.tokenize_fn(gpt2), {"batched": True, "new_fingerprint": "a"}

    def inner(batch):
        if chore := waiting_chore.get():
            chore.run()
        return tokenize(batch)

    def outer(batch):
        part = datasets.Dataset.from_dict(dict(batch)).map(inner, batch_size=2, **options)
        result = tokenize(batch)
        result["total"] = [sum(ids) for ids in part[:]["input_ids"]]
        return result

    ds = datasets.Dataset.from_dict({"text": TEXTS}).map(outer, batch_size=5, **options)
    expected = reference_ids("gpt2", TEXTS)
    assert (ds[:]["input_ids"], ds[:]["total"]) == (expected, list(map(sum, expected)))
