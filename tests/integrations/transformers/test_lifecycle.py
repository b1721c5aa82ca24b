"""A plugged tokenizer follows changes, and can be copied, pickled, saved and fingerprinted."""

import copy
import gc
import json
import pickle
import struct
import subprocess
import sys
import warnings
import weakref

import datasets
import pyarrow as pa
import pytest
import tokenizers
import transformers
from datasets.fingerprint import Hasher
from tokenizers import AddedToken, models, normalizers, pre_tokenizers, processors

import hfplug
from hfplug.errors import FallbackWarning
from hfplug.integrations.transformers.hook import hook_of
from hfplug.integrations.transformers.internals import IS_VERSION_4
from hfplug.integrations.transformers.plugging import unplug
from tests.integrations.transformers.comparing import assert_same_call, pair_of

TEXT = "AB ab,abab <x> b"
VOCAB = {token: id_ for id_, token in enumerate(["?", "a", "b", "ab", "ba", "A", ",", "##b"])}
MODELS = {
    "bpe": lambda other: models.BPE(VOCAB, [("b", "a") if other else ("a", "b")], unk_token="?"),
    "unigram": lambda other: models.Unigram(
        [(token, -9.0 if other and token == "ab" else -1.0) for token in VOCAB], 0
    ),
    "wordpiece": lambda other: models.WordPiece(
        VOCAB | ({"ab": 4, "ba": 3} if other else {}), unk_token="?"
    ),
}


def tiny(model="bpe", kind=transformers.PreTrainedTokenizerFast):
    backend = tokenizers.Tokenizer(MODELS[model](False))
    backend.normalizer = normalizers.Sequence([normalizers.BertNormalizer()])
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_tokens(["<x>"])
    return kind(tokenizer_object=backend, pad_token="?", bos_token="A")


def backend_of(tokenizer):
    return tokenizer.backend_tokenizer


CHANGES = {
    "add_tokens": lambda t: t.add_tokens(["b,a"]),
    "add_special_tokens": lambda t: t.add_special_tokens({"pad_token": "[PAD]"}),
    "flags of a token": lambda t: backend_of(t).add_tokens([AddedToken("<x>", lstrip=True)]),
    "through the class": lambda t: tokenizers.Tokenizer.add_tokens(backend_of(t), ["b,a"]),
    "padding_side": lambda t: setattr(t, "padding_side", "left"),
    "input names": lambda t: setattr(t, "model_input_names", ["input_ids", "token_type_ids"]),
    "add_bos_token": lambda t: setattr(t, "add_bos_token", True),
    "post-processor": lambda t: setattr(
        backend_of(t), "post_processor", processors.BertProcessing(("a", 1), ("b", 2))
    ),
    "normalizer": lambda t: setattr(backend_of(t), "normalizer", None),
    "normalizer in place": lambda t: setattr(backend_of(t).normalizer[0], "lowercase", False),
    "pre-tokenizer": lambda t: setattr(
        backend_of(t), "pre_tokenizer", pre_tokenizers.Split("b", "isolated")
    ),
    "model in place": lambda t: setattr(backend_of(t).model, "unk_token", "A"),
    "training": lambda t: backend_of(t).train_from_iterator(
        [TEXT], tokenizers.trainers.BpeTrainer(special_tokens=["?"], show_progress=False)
    ),
    "backend": lambda t: setattr(t, "_tokenizer", backend_of(tiny("wordpiece"))),
}


def outcome(tokenizer):
    return tokenizer([TEXT, "a!", "a b ab"], padding=True, return_offsets_mapping=True).data


def assert_follows(original, change):
    plugged = hfplug.plug(original)
    before = outcome(plugged)
    change(plugged)
    unplugged = copy.deepcopy(plugged)
    unplug(unplugged)
    assert outcome(plugged) == outcome(unplugged) != before
    assert outcome(original) == before


@pytest.mark.parametrize("change", CHANGES)
def test_follows_a_change(change):
    if IS_VERSION_4 and change == "add_bos_token":
        pytest.skip("only some classes have it in version 4")
    assert_follows(tiny(), CHANGES[change])


@pytest.mark.parametrize("model", MODELS)
def test_follows_a_new_model_with_the_same_size_and_options(model):
    assert_follows(tiny(model), lambda t: setattr(backend_of(t), "model", MODELS[model](True)))


def replacing_z(new):
    """SentencePiece's compiled form of one rule: a double-array trie, and then the new text."""
    units = [0] * 512
    units[0] = 256 << 10  # the root's children
    units[256 ^ ord("Z")] = 1 << 10 | 1 << 8 | ord("Z")  # it has a leaf, in the next unit
    units[256 ^ ord("Z") ^ 1] = 1 << 31
    return normalizers.Precompiled(struct.pack("<513I", 2048, *units) + new.encode() + b"\0")


@pytest.mark.parametrize("in_place", [False, True])
def test_follows_other_precompiled_rules(in_place):
    original = tiny()
    backend_of(original).normalizer = normalizers.Sequence([replacing_z("a")])
    plugged = hfplug.plug(original)
    assert plugged("Z").input_ids == [VOCAB["a"]]
    if in_place:
        backend_of(plugged).normalizer[0] = replacing_z("b")
    else:
        backend_of(plugged).normalizer = normalizers.Sequence([replacing_z("b")])
    assert plugged("Z").input_ids == [VOCAB["b"]]


@pytest.mark.parametrize("model", MODELS)
def test_calls_leave_the_backend_and_the_engine_as_they_were(model):
    plugged = hfplug.plug(tiny(model))
    hook = hook_of(plugged)
    state, engine = backend_of(plugged).to_str(), hook.core(False)
    plugged(TEXT, truncation=True, max_length=3)
    plugged.add_bos_token = True
    plugged.add_bos_token = False
    backend_of(plugged).normalizer = backend_of(tiny()).normalizer
    assert hook.core(False) is engine
    assert backend_of(plugged).to_str() == state


def test_an_earlier_result_is_not_touched_by_a_change():
    original = tiny()
    plugged = hfplug.plug(original)
    result = plugged(TEXT)
    plugged.add_tokens(["b,a"])
    plugged(TEXT)
    assert result.tokens() == original.tokenize(TEXT)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, hfplug.plug, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_copy_has_the_same_ids_and_settings_of_its_own(duplicate):
    original, plugged = pair_of("t5")
    other = duplicate(plugged)
    assert type(other) is type(original)
    # The pickle of `tokenizers` would round the scores that decide this text.
    assert_same_call(original, other, ["-------", "a"], padding=True)
    other.padding_side = "left"
    assert other(["a b c", ""], padding=True)["attention_mask"][1][0] == 0
    assert plugged(["a b c", ""], padding=True)["attention_mask"][1][0] == 1


def test_the_original_is_left_alone():
    original = tiny()
    before = Hasher.hash(original)
    hfplug.plug(original)(TEXT)
    assert Hasher.hash(original) == before
    assert not vars(backend_of(original))
    assert type(original(TEXT)[0]) is tokenizers.Encoding


def test_a_plugged_tokenizer_that_is_dropped_lets_go_of_its_backend():
    plugged = hfplug.plug(tiny())
    backend_of(plugged).marker = marker = set()  # a backend takes no weak reference itself
    held = weakref.ref(marker)
    del plugged, marker
    gc.collect()
    assert held() is None


def test_fingerprint_is_stable_and_follows_the_settings():
    original, _ = pair_of("bert")
    plugged = hfplug.plug(original)
    before = Hasher.hash(plugged)
    plugged(["a " * 600, "b"], padding=True, split_special_tokens=True).word_ids(0)
    assert Hasher.hash(plugged) == before == Hasher.hash(hfplug.plug(original, workers=1))
    plugged.add_tokens(["<new>"])
    assert Hasher.hash(plugged) != before


def test_saved_files_and_results_owe_nothing_to_hfplug(tmp_path):
    original = tiny()
    plugged = hfplug.plug(original)
    plugged.save_pretrained(tmp_path / "plugged")
    original.save_pretrained(tmp_path / "original")
    for path in (tmp_path / "original").iterdir():
        assert (tmp_path / "plugged" / path.name).read_bytes() == path.read_bytes()
    pickled = pickle.dumps(plugged([TEXT], return_offsets_mapping=True))
    assert b"hfplug" not in pickled
    assert pickle.loads(pickled).word_ids(0) == original(TEXT).word_ids()


def test_import_leaves_transformers_alone():
    code = "import hfplug, sys; hfplug.plug; assert 'transformers' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("num_proc", [None, 2])
def test_map_keeps_every_change_to_the_rows(num_proc):
    def mapped(tokenizer):
        def prepare(batch):
            result = tokenizer(batch["text"], return_offsets_mapping=True, return_length=True)
            result["labels"] = result["input_ids"]
            result["input_ids"][0].append(-100)
            result["input_ids"][1][0] = 70_000
            result["offset_mapping"][1] = [None, (1, 2)]
            return result

        ds = datasets.Dataset.from_dict({"text": [TEXT, "a", "", "b b"] * 2})
        return ds.map(prepare, batched=True, batch_size=2, num_proc=num_proc)

    actual, expected = mapped(hfplug.plug(tiny())), mapped(tiny())
    assert actual.features == expected.features
    assert actual[:] == expected[:]


@pytest.mark.parametrize("key", ["input_ids", "offset_mapping"])
@pytest.mark.parametrize("row", [None, [], [None], (1,), [0.5], [True], [2**40], [(1, 2, 3)], "a"])
def test_arrow_reads_a_changed_column_as_it_reads_a_list(key, row):
    def read(rows):
        try:
            array = pa.array(rows)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            return type(error)
        return array.type, array.to_pylist()

    column = hfplug.plug(tiny())([TEXT, "a"], return_offsets_mapping=True)[key]
    column[1] = row
    assert read(column) == read(list(column))
    assert json.dumps(column) == json.dumps(list(column))


def test_a_row_that_is_too_long_is_reported_once(monkeypatch):
    messages = []
    monkeypatch.setattr(transformers.tokenization_utils_base.logger, "warning", messages.append)
    for tokenizer in (tiny(), hfplug.plug(tiny())):
        tokenizer.model_max_length = 2
        tokenizer(["a", "a a a", TEXT])
        tokenizer(TEXT)
    assert len(messages) == 2
    assert messages[0] == messages[1]


class Shouting(transformers.PreTrainedTokenizerFast):
    def _encode_plus(self, text, **options):
        return super()._encode_plus(text + " A", **options)

    def _batch_encode_plus(self, texts, **options):  # version 4 encodes here
        return super()._batch_encode_plus([text + " A" for text in texts], **options)


class Doubling:
    def normalize(self, text):
        text.append(text.normalized)


def with_python_normalizer(tokenizer):
    backend_of(tokenizer).normalizer = normalizers.Normalizer.custom(Doubling())
    return tokenizer


@pytest.mark.parametrize(
    ("make", "options", "named"),
    [
        pytest.param(
            lambda plug: plug(tiny()),
            {"novelty": 1},
            "novelty",
            marks=pytest.mark.skipif(IS_VERSION_4, reason="it refuses unknown options"),
        ),
        (lambda plug: plug(tiny(kind=Shouting)), {}, "Shouting"),
        (lambda plug: plug(transformers.ByT5Tokenizer()), {}, "ByT5Tokenizer"),
        (lambda plug: plug(with_python_normalizer(tiny())), {}, "written in Python"),
        (lambda plug: with_python_normalizer(plug(tiny())), {}, "written in Python"),
    ],
)
def test_what_is_not_covered_goes_to_transformers_with_one_warning(make, options, named):
    expected = make(lambda tokenizer: tokenizer)(TEXT, **options).data
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plugged = make(hfplug.plug)
        assert [plugged(TEXT, **options).data for _ in range(2)] == [expected] * 2
    messages = [str(item.message) for item in caught if item.category is FallbackWarning]
    assert len(messages) == 1
    assert named in messages[0]


def test_only_a_transformers_tokenizer_can_be_plugged():
    with pytest.raises(TypeError, match="AutoTokenizer.from_pretrained"):
        hfplug.plug("openai-community/gpt2")
