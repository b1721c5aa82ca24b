import copy
import pickle

import datasets
import pytest
from transformers import (
    AutoTokenizer,
    ByT5Tokenizer,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
)

import hfplug
from hfplug.errors import FallbackWarning
from hfplug.integrations.transformers import plugging
from tests.references import HUB, tokenizer_path

TEXTS = ["Hello world", "naïve café, 日本語 🤗", ""]


def load():
    return AutoTokenizer.from_pretrained(HUB["bert"])


def is_plugged(tokenizer):
    return type(tokenizer("a").encodings[0]).__module__.startswith("hfplug.")


@pytest.fixture(scope="module")
def plain():
    return load()


@pytest.fixture
def patched(plain):
    with hfplug.patch():
        yield load()


def test_a_loaded_tokenizer_is_plugged_and_gives_the_same(plain, patched):
    assert is_plugged(patched) and not is_plugged(plain) and type(patched) is type(plain)
    options = {"padding": True, "return_offsets_mapping": True}
    assert dict(patched(TEXTS, TEXTS, **options)) == dict(plain(TEXTS, TEXTS, **options))
    assert is_plugged(copy.deepcopy(patched)) and is_plugged(copy.copy(patched))


def test_a_tokenizer_built_from_a_file_is_plugged():
    def build():
        path = str(tokenizer_path("gpt2"))
        return PreTrainedTokenizerFast(tokenizer_file=path, pad_token="<new>")

    with hfplug.patch():
        patched = build()
    texts = [*TEXTS, "a<new>b"]
    assert is_plugged(patched)
    assert dict(patched(texts, padding=True)) == dict(build()(texts, padding=True))


def test_it_holds_until_every_patch_is_undone_and_then_leaves_nothing():
    before = dict(vars(PreTrainedTokenizerBase))
    first, second = hfplug.patch(), hfplug.patch()
    first.undo()
    first.undo()
    loaded_meanwhile = load()
    second.undo()
    assert is_plugged(loaded_meanwhile) and not is_plugged(load())
    assert dict(vars(PreTrainedTokenizerBase)) == before


def test_undo_keeps_a_later_patch_by_another_library_and_still_stops(monkeypatch):
    base = PreTrainedTokenizerBase
    monkeypatch.setattr(base, "from_pretrained", vars(base)["from_pretrained"])  # to put it back
    with hfplug.patch():
        ours = base.from_pretrained.__func__
        base.from_pretrained = theirs = classmethod(lambda *args, **named: ours(*args, **named))
    assert vars(base)["from_pretrained"] is theirs and not is_plugged(load())


def test_what_is_saved_does_not_need_hfplug(plain, patched, tmp_path):
    assert b"hfplug" not in pickle.dumps(patched)
    for name, tokenizer in (("plain", plain), ("patched", patched)):
        tokenizer(TEXTS)
        tokenizer.save_pretrained(tmp_path / name)
    for file in (tmp_path / "plain").iterdir():
        assert (tmp_path / "patched" / file.name).read_bytes() == file.read_bytes()


def test_the_workers_of_num_proc_are_plugged_too(plain, patched):
    def encode(batch):
        return dict(patched(batch["text"]), plugged=[is_plugged(patched)] * len(batch["text"]))

    mapped = datasets.Dataset.from_dict({"text": TEXTS}).map(encode, batched=True, num_proc=2)
    assert list(mapped["input_ids"]) == plain(TEXTS).input_ids and all(mapped["plugged"])


def test_a_slow_tokenizer_runs_as_before_with_one_warning(tmp_path):
    ByT5Tokenizer().save_pretrained(tmp_path)
    with hfplug.patch(), pytest.warns(FallbackWarning, match="ByT5Tokenizer") as caught:
        ids = copy.deepcopy(AutoTokenizer.from_pretrained(tmp_path))(TEXTS).input_ids
    assert ids == ByT5Tokenizer()(TEXTS).input_ids
    assert [warning.category for warning in caught].count(FallbackWarning) == 1


def test_a_fault_in_plugging_does_not_stop_the_program(plain, monkeypatch):
    monkeypatch.delattr(plugging, "plug_in_place")
    with hfplug.patch(), pytest.warns(FallbackWarning, match="plug_in_place"):
        assert load()(TEXTS).input_ids == plain(TEXTS).input_ids
