"""What a class or a user has set on the instance survives `plug`, and acts on the copy."""

import copy
import pickle
import types

import datasets
import pytest
import tokenizers
import transformers
from datasets.fingerprint import Hasher

import hfplug
from hfplug.errors import FallbackWarning
from hfplug.integrations.transformers import hook
from hfplug.integrations.transformers.internals import ENCODE, IS_VERSION_4
from hfplug.integrations.transformers.plugging import plug_in_place, unplug
from tests.integrations.transformers.comparing import assert_same_call
from tests.integrations.transformers.test_lifecycle import CHANGES, TEXT, tiny

COPIES = [lambda t: t, copy.copy, copy.deepcopy, hfplug.plug]
ALL_COPIES = [*COPIES, lambda t: pickle.loads(pickle.dumps(t))]


@pytest.fixture
def clip(tmp_path):
    vocab = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
    if not IS_VERSION_4:
        return transformers.CLIPTokenizer(vocab=vocab, merges=[])
    (tmp_path / "vocab.json").write_text(str(vocab).replace("'", '"'))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    return transformers.CLIPTokenizerFast(tmp_path / "vocab.json", tmp_path / "merges.txt")


@pytest.mark.parametrize("duplicate", ALL_COPIES)
def test_clip_decodes_as_it_did_and_with_its_own_tokens(clip, duplicate):
    plugged = duplicate(hfplug.plug(clip))
    assert plugged.decode([2, 3]) == clip.decode([2, 3]) == "a b"
    plugged.add_tokens(["new"])
    assert (plugged.decode([2, 4]), clip.decode([2, 4])) == ("a new", "a")


def side_of(tokenizer):
    return tokenizer.padding_side


@pytest.mark.parametrize("duplicate", COPIES)
def test_methods_and_closures_on_the_instance_act_on_the_copy(duplicate):
    original = tiny()
    original.method = types.MethodType(side_of, original)
    original.closure = lambda: original.padding_side
    plugged = duplicate(hfplug.plug(original))
    plugged.padding_side = "left"
    assert (plugged.method(), plugged.closure()) == ("left", "left")
    assert (original.method(), original.closure()) == ("right", "right")


def test_an_encoding_method_on_the_instance_is_left_in_force():
    original = tiny()
    setattr(original, ENCODE, lambda *args, **kwargs: "mine")
    with pytest.warns(FallbackWarning, match="was replaced"):
        assert hfplug.plug(original)([TEXT]) == "mine"


def test_the_fingerprint_follows_the_engine(monkeypatch):
    plugged = hfplug.plug(tiny())
    before = Hasher.hash(plugged)
    monkeypatch.setattr(hook, "ENGINE_VERSION", "another")
    assert Hasher.hash(plugged) != before


@pytest.mark.parametrize("change", CHANGES)
def test_the_fingerprint_follows_a_change(change):
    plugged = hfplug.plug(tiny())
    before = Hasher.hash(plugged)
    assert Hasher.hash(pickle.loads(pickle.dumps(plugged))) == before
    CHANGES[change](plugged)
    assert Hasher.hash(plugged) != before


def test_the_fingerprint_follows_a_table_that_a_subclass_keeps():
    one, other = tiny(), tiny()
    one._vocab_remap, other._vocab_remap = {1: 2}, {1: 3}
    assert Hasher.hash(hfplug.plug(one)) != Hasher.hash(hfplug.plug(other))


def test_other_tokenizers_keep_their_fingerprints(monkeypatch):
    Hasher.hash(hfplug.plug(tiny()))
    beside_hfplug = Hasher.hash(tiny())
    monkeypatch.delitem(datasets.utils._dill.Pickler.dispatch, tokenizers.Tokenizer)
    assert Hasher.hash(tiny()) == beside_hfplug


def test_a_portable_tokenizer_is_plugged_in_place_and_pickles_as_an_ordinary_one():
    tokenizer = tiny()
    names = list(vars(tokenizer))
    plug_in_place(tokenizer, portable=True)
    assert_same_call(tiny(), tokenizer, [TEXT, "a"], padding=True)
    assert_same_call(tiny(), copy.deepcopy(tokenizer), TEXT)
    assert b"hfplug" not in pickle.dumps(tokenizer)
    assert pickle.loads(pickle.dumps(tokenizer))(TEXT) == tiny()(TEXT)
    unplug(tokenizer)
    assert list(vars(tokenizer)) == names
