import copy
import os
import pickle
import subprocess
import sys

import datasets
import pyarrow as pa
import pytest
from datasets.fingerprint import Hasher

import hfplug
from hfplug.integrations.datasets import batches, map_function
from tests.references import HUB, auto_tokenizer, reference_ids, tokenizer_path

# The first batch of two is all empty, and so says nothing about its type.
TEXTS = ["", "", "Hello, wörld!", "one two three four five six seven", "東京 🙂", " x\n"]
IDS = reference_ids("gpt2", TEXTS)
ADDED = {
    "tokenize_fn": {"input_ids": IDS, "attention_mask": [[1] * len(ids) for ids in IDS]},
    "count_fn": {"n_tokens": [len(ids) for ids in IDS]},
}
each_function = pytest.mark.parametrize("function", ADDED)


@pytest.fixture
def ds():
    return datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1] * 3}).cast_column(
        "label", datasets.ClassLabel(names=["no", "yes"])
    )


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_special_tokens": False, "return_attention_mask": False},
        {"truncation": True, "max_length": 5},
    ],
)
def test_columns_and_types_are_those_of_transformers(ds, name, options):
    tokenizer = auto_tokenizer(name)
    expected = ds.map(lambda b: tokenizer(b["text"], **options), batched=True, new_fingerprint="a")
    actual = ds.map(hfplug.tokenize_fn(HUB[name], "text", **options), batched=True)
    assert actual.column_names == expected.column_names
    assert actual.features == expected.features
    assert actual.to_dict() == expected.to_dict()


@each_function
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("form", [None, "arrow", "numpy", "pandas", "polars"])
def test_every_format_keeps_the_other_columns(ds, gpt2, function, batched, form):
    fn = getattr(hfplug, function)(gpt2, "text")
    mapped = ds.with_format(form).map(fn, batched=batched, batch_size=2)
    assert mapped.to_dict() == ds.to_dict() | ADDED[function]


@each_function
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("form", [None, "arrow"])
def test_iterable_datasets(ds, gpt2, function, batched, form):
    stream = ds.to_iterable_dataset().with_format(form)
    fn = getattr(hfplug, function)(gpt2, "text")
    mapped = stream.map(fn, batched=batched, batch_size=2, remove_columns=["text", "label"])
    assert list(mapped.with_format(None)) == pa.table(ADDED[function]).to_pylist()


@each_function
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("options", [{}, {"input_columns": "text"}])
def test_remove_columns_and_input_columns(ds, gpt2, function, batched, options):
    fn = getattr(hfplug, function)(gpt2, "text")
    mapped = ds.map(fn, batched=batched, batch_size=2, remove_columns="text", **options)
    assert mapped.to_dict() == {"label": ds["label"], **ADDED[function]}
    assert mapped.features["label"] == ds.features["label"]


@each_function
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("form", [None, "arrow"])
def test_an_old_column_of_the_same_name_is_replaced(ds, gpt2, bert, function, batched, form):
    old = ds.map(getattr(hfplug, function)(bert, "text"), batched=True).with_format(form)
    fn = getattr(hfplug, function)(gpt2, "text")
    new = old.map(fn, batched=batched, remove_columns=old.column_names)
    assert new.select_columns(list(ADDED[function])).to_dict() == ADDED[function]


def test_shuffled_empty_and_split_datasets(ds, gpt2):
    order = [5, 2, 0, 3]
    splits = datasets.DatasetDict(train=ds.select(order), test=ds.select([]))
    mapped = splits.map(hfplug.tokenize_fn(gpt2, "text"), batched=True)
    assert mapped["train"]["input_ids"] == [IDS[row] for row in order]
    assert len(mapped["test"]) == 0


def test_given_features_are_applied(ds, gpt2):
    features = datasets.Features(input_ids=datasets.Sequence(datasets.Value("uint16")))
    fn = hfplug.tokenize_fn(gpt2, "text", return_attention_mask=False)
    mapped = ds.map(fn, batched=True, remove_columns=ds.column_names, features=features)
    assert mapped.features == features
    assert mapped["input_ids"] == IDS


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_num_proc(ds, gpt2, method, monkeypatch):
    import multiprocess

    context = multiprocess.get_context(method)
    name, value = (
        ("mp", context) if hasattr(datasets.arrow_dataset, "mp") else ("Pool", context.Pool)
    )
    monkeypatch.setattr(datasets.arrow_dataset, name, value)
    mapped = ds.map(hfplug.tokenize_fn(gpt2, "text"), batched=True, num_proc=2)
    assert mapped["input_ids"] == IDS


@pytest.mark.parametrize("batched", [True, False])
def test_unread_columns_never_become_lists(ds, gpt2, batched, monkeypatch):
    monkeypatch.setattr(batches, "python_column", lambda array: pytest.fail("a list was made"))
    fn = hfplug.tokenize_fn(gpt2, "text")
    assert ds.map(lambda batch: fn(batch), batched=batched)["input_ids"] == IDS


def append_to_rows(batch, out):
    for row in out["input_ids"]:
        row.append(7)
    return out


def replace_a_row(batch, out):
    out["attention_mask"][2] = [0] + out["attention_mask"][2]
    return out


def copy_a_column(batch, out):
    out["labels"] = list.copy(out["input_ids"])
    return out


def reuse_an_input_name(batch, out):
    out["label"] = [int(bool(row)) for row in out.pop("attention_mask")]
    return out


def update_the_batch(batch, out):
    batch.update(out)
    return batch


@pytest.mark.parametrize(
    "edit",
    [
        append_to_rows,
        replace_a_row,
        copy_a_column,
        reuse_an_input_name,
        update_the_batch,
        lambda batch, out: {**out, "n": [len(row) for row in out.get("input_ids")]},
        lambda batch, out: {name: [row[:1] for row in rows] for name, rows in out.items()},
        lambda batch, out: {"ids": (batch | out)["input_ids"][::-1]},
        lambda batch, out: {"label": [1] * 6} | out,
        lambda batch, out: out | {"label": [1] * 6},
        lambda batch, out: {"shown": [repr(out)] * 6},
        lambda batch, out: append_to_rows(batch, copy.deepcopy(out)) and out,
        lambda batch, out: append_to_rows(batch, out.copy()) and out,
        lambda batch, out: pickle.loads(pickle.dumps(out)),
    ],
)
def test_a_wrapper_can_treat_the_result_as_a_dict_of_lists(ds, gpt2, edit):
    def run(fn):
        options = {"remove_columns": ds.column_names, "new_fingerprint": "a"}
        return ds.map(lambda batch: edit(batch, fn(batch)), batched=True, **options)

    expected = run(lambda batch: copy.deepcopy(ADDED["tokenize_fn"]))
    actual = run(hfplug.tokenize_fn(gpt2, "text"))
    assert actual.features == expected.features
    assert actual.to_dict() == expected.to_dict()


@each_function
def test_direct_calls(gpt2, function):
    fn = getattr(hfplug, function)(gpt2, "text")
    added = ADDED[function]
    assert fn({"text": TEXTS}) == added
    assert fn({"text": []}) == dict.fromkeys(added, [])
    assert fn({"text": TEXTS[2]}) == {name: rows[2] for name, rows in added.items()}
    assert fn(pa.record_batch({"text": TEXTS})).to_pydict() == {"text": TEXTS, **added}


@each_function
@pytest.mark.parametrize("batched", [True, False])
def test_bad_columns_are_explained(ds, gpt2, function, batched):
    make = getattr(hfplug, function)
    for source in (ds, ds.with_format("arrow"), ds.to_iterable_dataset()):
        with pytest.raises(ValueError, match=r"no column 'body'.*\['text', 'label'\]"):
            list(source.map(make(gpt2, "body"), batched=batched))
        with pytest.raises(TypeError, match="Expected text in .*column 'label'"):
            list(source.map(make(gpt2, "label"), batched=batched))


@pytest.mark.parametrize("batched", [True, False])
def test_null_rows(gpt2, batched):
    ds = datasets.Dataset.from_dict({"text": ["a", None]})
    for source in (ds, ds.to_iterable_dataset()):
        with pytest.raises(ValueError, match="null .*column 'text'.*nulls=\"empty\""):
            list(source.map(hfplug.count_fn(gpt2, "text"), batched=batched))
        mapped = source.map(hfplug.tokenize_fn(gpt2, "text", nulls="empty"), batched=batched)
        assert [row["input_ids"] for row in mapped] == [[64], []]


@pytest.mark.parametrize("option", [{"nulls": "skip"}, {"verify": 5}, {"verify": -0.1}])
def test_bad_options_are_refused_at_once(gpt2, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        hfplug.count_fn(gpt2, "text", **option)


def test_a_second_run_hits_the_cache(ds, gpt2, tmp_path):
    ds.save_to_disk(tmp_path)
    stored = datasets.load_from_disk(tmp_path)
    fn = hfplug.tokenize_fn(gpt2, "text", verify=1)
    path = stored.map(fn, batched=True).cache_files[0]["filename"]
    written = os.stat(path).st_mtime_ns
    assert stored.map(fn, batched=True).cache_files[0]["filename"] == path
    assert os.stat(path).st_mtime_ns == written


def test_the_fingerprint_is_the_same_in_any_process_with_any_workers(gpt2):
    names = ["tokenize_fn", "count_fn", "pack_fn"]
    script = (
        "import sys, hfplug, datasets\n"
        "tok = hfplug.Tokenizer.from_file(sys.argv[1], workers=3)\n"
        "for name in sys.argv[2:]:\n"
        "    print(datasets.fingerprint.Hasher.hash(getattr(hfplug, name)(tok, 'text')))"
    )
    command = [sys.executable, "-c", script, tokenizer_path("gpt2"), *names]
    functions = [getattr(hfplug, name)(gpt2, "text") for name in names]
    for fn in functions:
        fn({"text": TEXTS})
    hashes = [Hasher.hash(fn) for fn in functions]
    assert subprocess.check_output(command, text=True).split() == hashes
    assert [Hasher.hash(pickle.loads(pickle.dumps(fn))) for fn in functions] == hashes


def test_the_fingerprint_changes_with_whatever_changes_the_output(gpt2, bert, monkeypatch):
    functions = [
        hfplug.tokenize_fn(gpt2, "text"),
        hfplug.tokenize_fn(gpt2, "body"),
        hfplug.tokenize_fn(gpt2, "text", nulls="empty"),
        hfplug.tokenize_fn(gpt2, "text", return_attention_mask=False),
        hfplug.tokenize_fn(gpt2, "text", truncation=True, max_length=8),
        hfplug.tokenize_fn(gpt2, "text", truncation=True, max_length=9),
        hfplug.tokenize_fn(bert, "text"),
        hfplug.tokenize_fn(bert, "text", add_special_tokens=False),
        hfplug.tokenize_fn(HUB["bert"], "text"),
        hfplug.count_fn(gpt2, "text"),
        hfplug.pack_fn(gpt2, "text"),
        hfplug.pack_fn(gpt2, "text", block_size=8),
        hfplug.pack_fn(gpt2, "text", remainder="keep"),
    ]
    hashes = set(map(Hasher.hash, functions))
    assert len(hashes) == len(functions)
    monkeypatch.setattr(map_function, "ENGINE_VERSION", "another")
    assert hashes.isdisjoint(map(Hasher.hash, functions))


def test_single_rows_keep_their_type_when_the_first_are_all_empty(ds, gpt2):
    mapped = ds.map(hfplug.tokenize_fn(gpt2, "text"), writer_batch_size=2)
    assert mapped[:]["input_ids"] == IDS


@pytest.mark.parametrize("make", [hfplug.tokenize_fn, hfplug.count_fn])
def test_a_text_that_gets_its_start_token_twice_is_named(bert, make, recwarn):
    make(bert)({"text": ["[CL", "a [CLS]", ""]})
    make(bert, add_special_tokens=False)({"text": ["[CLS] a"]})
    assert not recwarn
    with pytest.warns(UserWarning, match=r"\[CLS\].*add_special_tokens=False"):
        make(bert)({"text": ["[CL", "a", "[CLS] a"]})
