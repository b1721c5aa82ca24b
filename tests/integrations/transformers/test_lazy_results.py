"""A large result stays in buffers until it is read, and nobody can tell."""

import copy
import json
import operator
import pickle

import datasets
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

import hfplug
from hfplug.integrations.lazy import UnreadColumn
from hfplug.integrations.transformers import results
from hfplug.postprocess import encodings
from tests.integrations.transformers.comparing import NAMES, pair_of, texts
from tests.integrations.transformers.test_lifecycle import TEXT, tiny

TEXTS = [TEXT, "a", "", "b b"] * 3
OPTIONS = {"return_offsets_mapping": True, "return_length": True}


@pytest.fixture(autouse=True)
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(results, "_LAZY_FROM", 0)


def mapped(tokenizer, edit, batched=True):
    ds = datasets.Dataset.from_dict({"text": TEXTS, "input_ids": [[1]] * 12, "label": [0] * 12})

    def function(batch):
        return edit(tokenizer(batch["text"] if batched else [batch["text"], "a"], **OPTIONS))

    options = {"batch_size": 4, "remove_columns": ds.column_names, "new_fingerprint": "a"}
    ds = ds.map(function, batched=batched, **options)
    return ds.features, ds.to_dict()


def test_unread_columns_never_become_lists(monkeypatch):
    def add_a_column(out):
        out["label"] = [len(out)] * 4
        return out if "input_ids" in out else None

    monkeypatch.setattr(results, "to_lists", lambda *args: pytest.fail("lists were made"))
    assert mapped(hfplug.plug(tiny()), add_a_column) == mapped(tiny(), add_a_column)


def checked(out):
    """The steps that `Dataset.map` takes."""
    assert all(isinstance(rows, list) for rows in out.values())
    return {**out}


def append(out, rows):
    rows[0].append(-100)
    return out


def swap(out, rows):
    rows[0], rows[1] = rows[1], rows[0]
    return out


def gather(out):
    totals = {name: [] for name in out}
    for total, rows in zip(totals.values(), out.values(), strict=True):
        total += rows
    return totals


EDITS = [
    gather,
    lambda out: {"input_ids": sum(list(out.values())[:1], [])},
    lambda out: out.update(labels=out["input_ids"]) or append(out, out["labels"]),
    lambda out: append(out | {"labels": (ids := checked(out)["input_ids"])}, ids),
    lambda out: {"labels": out.pop("input_ids"), "input_ids": out.pop("attention_mask")},
    lambda out: {"length": out.convert_to_tensors("np")["length"]},
    lambda out: append(out, out["input_ids"]),
    lambda out: append(out, out.input_ids),
    lambda out: append(out, out.get("input_ids")),
    lambda out: append(out, out.data["input_ids"]),
    lambda out: append(out, dict(out)["input_ids"]),
    lambda out: append(out, out.copy()["input_ids"]),
    lambda out: append(out, copy.copy(out)["input_ids"]),
    lambda out: append(out, copy.deepcopy(out)["input_ids"]),
    lambda out: append(out, next(iter(out.items()))[1]),
    lambda out: append(out, next(iter(out.values()))),
    lambda out: append(out, list(next(iter(out.values())))),
    lambda out: append(out, [] + next(iter(out.values()))),
    lambda out: append(out, checked(out)["input_ids"]),
    lambda out: swap(out, checked(out)["attention_mask"]),
    lambda out: [rows.reverse() for rows in out.values()] and out,
    lambda out: out.update(labels=out.pop("input_ids")) or out,
    lambda out: out | {"label": out["length"]},
    lambda out: out.data,
    lambda out: checked(out),
    lambda out: {"labels": checked(out)["input_ids"]},
    lambda out: dict(zip(out.keys(), out.values(), strict=True)),
    lambda out: json.loads(json.dumps(checked(out))),
    lambda out: pickle.loads(pickle.dumps(out)),
    lambda out: pickle.loads(pickle.dumps(checked(out))),
    lambda out: {"length": np.array(checked(out)["length"])},
    lambda out: {"ids": pa.array([dict(out)["input_ids"]]).to_pylist()[0]},
    lambda out: pa.table(checked(out)).to_pydict(),
    lambda out: {"words": [out.word_ids(at) for at in range(len(out[:]))]},
]


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_every_use_and_change_counts(edit, batched):
    assert mapped(hfplug.plug(tiny()), edit, batched) == mapped(tiny(), edit, batched)


def test_a_result_passes_for_the_original():
    ours, theirs = hfplug.plug(tiny())(TEXTS, **OPTIONS), tiny()(TEXTS, **OPTIONS)
    assert type(next(iter(ours.values()))) is UnreadColumn
    assert list(ours.values()) == list(theirs.values()) == list(ours.values())
    assert (ours, repr(ours), ours.n_sequences) == (theirs, repr(theirs), theirs.n_sequences)
    assert isinstance(ours, type(theirs)) and b"hfplug" not in pickle.dumps(ours)
    padded = tiny().pad(hfplug.plug(tiny())(TEXTS), return_tensors="np")
    assert padded["input_ids"].tolist() == tiny()(TEXTS, padding=True)["input_ids"]


def test_a_column_that_was_read_equals_one_that_was_not():
    plugged = hfplug.plug(tiny())
    for name, rows in plugged(TEXTS, **OPTIONS).items():
        for compare in (operator.eq, operator.ne):
            unread = checked(plugged(TEXTS, **OPTIONS))[name]
            assert compare(rows, unread) is (compare is operator.eq)


@pytest.mark.parametrize("model", NAMES)
@given(text=texts)
def test_tokenize(model, text):
    original, plugged = pair_of(model)
    for options in ({}, {"add_special_tokens": True}):
        assert plugged.tokenize(text, **options) == original.tokenize(text, **options)


def test_tokenize_does_not_align_plain_text(monkeypatch):
    original, plugged = pair_of("bert")
    monkeypatch.delattr(encodings, "AlignedRow")
    assert plugged.tokenize("Zoë tokenizes [SEP]") == original.tokenize("Zoë tokenizes [SEP]")
