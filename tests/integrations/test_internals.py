"""These fail when a library changes what hfplug leans on, and try the slower ways."""

import subprocess
import sys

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


def test_on_an_untested_release_a_new_model_is_noticed_without_addresses(monkeypatch):
    uncached = tokenizers_internals.addresses_identify_models.__wrapped__
    monkeypatch.setattr(tokenizers_internals, "addresses_identify_models", uncached)
    monkeypatch.setattr(tokenizers_internals, "__version__", "0.99.0")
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


def test_a_queued_batch_keeps_its_place(gpt2):
    tokenize = hfplug.tokenize_fn(gpt2)

    def function(batch, indices):
        result = tokenize(batch)
        return pa.table({"text": batch["text"], **result}) if indices[0] == 6 else result

    ds = datasets.Dataset.from_dict({"text": TEXTS})
    ds = ds.map(function, batched=True, batch_size=2, with_indices=True, new_fingerprint="a")
    assert (ds[:]["text"], ds[:]["input_ids"]) == (TEXTS, reference_ids("gpt2", TEXTS))
    assert not internals.writer_is_open.get()


@pytest.mark.parametrize("try_original_type", [True, False])
@pytest.mark.parametrize("stored", [None, [7], [0.5], ["a"], 7, np.array([7], np.int8)])
def test_columns_get_the_types_that_lists_would(gpt2, stored, try_original_type):
    names = ["input_ids", "attention_mask", "labels", "offset_mapping"]
    old = {} if stored is None else dict.fromkeys(names, [stored] * len(TEXTS))
    ds = datasets.Dataset.from_dict({"text": TEXTS, **old})
    tokenize = hfplug.tokenize_fn(gpt2, return_offsets_mapping=True)

    def with_labels(batch):
        result = tokenize(batch)
        result["labels"] = internals.Column([[300, -100]] * len(batch["text"]))
        return result

    def as_lists(batch):
        return {name: list(rows) for name, rows in with_labels(batch).items()}

    options = {"batched": True, "batch_size": 3, "try_original_type": try_original_type}
    expected = ds.map(as_lists, new_fingerprint="a", **options)
    mapped = ds.map(with_labels, new_fingerprint="b", **options)
    assert (mapped.features, mapped[:]) == (expected.features, expected[:])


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


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", [1, 3, 6])
def test_a_queued_write_that_fails_stops_the_map(gpt2, monkeypatch, tmp_path, failing, error):
    write, written = internals.MapWriter._write_queued, []

    def fail_once(*args):
        written.append(args)
        if len(written) == failing:
            raise error
        write(*args)

    monkeypatch.setattr(internals.MapWriter, "_write_queued", fail_once)
    ds, file = datasets.Dataset.from_dict({"text": TEXTS}), str(tmp_path / "a.arrow")
    with pytest.raises(error):
        ds.map(hfplug.tokenize_fn(gpt2), batched=True, batch_size=2, cache_file_name=file)
    assert not list(tmp_path.iterdir()) and not internals.writer_is_open.get()


def test_a_map_inside_a_map(gpt2):
    tokenize, options = hfplug.tokenize_fn(gpt2), {"batched": True, "new_fingerprint": "a"}

    def inner(batch):
        return tokenize(batch)

    def outer(batch):
        part = datasets.Dataset.from_dict(dict(batch)).map(inner, batch_size=2, **options)
        result = tokenize(batch)
        result["total"] = [sum(ids) for ids in part[:]["input_ids"]]
        return result

    ds = datasets.Dataset.from_dict({"text": TEXTS}).map(outer, batch_size=5, **options)
    expected = reference_ids("gpt2", TEXTS)
    assert (ds[:]["input_ids"], ds[:]["total"]) == (expected, list(map(sum, expected)))
