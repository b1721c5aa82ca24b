"""A copy of a live tokenizer equals that object, also where its saved file would not."""

import pickle
import warnings

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

import hfplug
from hfplug.errors import UnsupportedError
from tests.references import HUB, auto_tokenizer, reference

TEXT = "a <s> b zz"


def live(*tokens):
    tokenizer = Tokenizer(word_level("a", "b", "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.add_tokens(list(tokens))
    return tokenizer


def word_level(*words):
    return models.WordLevel({word: id for id, word in enumerate(words)}, "?")


def assert_copied(original):
    ids = original.encode(TEXT).ids
    tok = pickle.loads(pickle.dumps(hfplug.Tokenizer.from_hf(original, strict=True)))
    assert tok.encode(TEXT) == ids
    assert hfplug.verify(tok, [TEXT]).ok
    for skip in (True, False):
        assert tok.decode(ids, skip) == original.decode(ids, skip)
    assert tok._core.eos_id("<s>") == original.token_to_id("<s>")


@pytest.mark.parametrize(
    "model",
    [
        word_level("a", "?"),
        word_level("a", "b", "?", "c", "d", "e", "zz"),
        models.Unigram([("?", 0.0), ("a", -1.0)], 0),
    ],
)
@pytest.mark.parametrize("split", [False, True])
def test_added_tokens_keep_their_ids_under_a_new_model(model, split):
    original = live("zz")
    original.model = model
    original.encode_special_tokens = split
    assert_copied(original)


@pytest.mark.parametrize("split", [False, True])
def test_a_special_token_that_is_added_again_as_plain_stays_special(split):
    original = live(AddedToken("<s>", normalized=False), "zz")
    original.encode_special_tokens = split
    assert_copied(original)


def test_a_decoder_that_needs_some_text_is_no_obstacle():
    original = live()
    original.decoder = decoders.Sequence([decoders.Fuse(), decoders.Strip(" ", 0, 1)])
    assert_copied(original)


def test_a_component_in_python_is_refused_with_the_cause():
    original = live()
    original.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(object())
    with pytest.raises(UnsupportedError, match=r"written in Python.*Replace that component"):
        hfplug.Tokenizer.from_hf(original)


def test_a_translation_model_is_copied_as_it_encodes_its_source():
    from transformers import AutoTokenizer, SeamlessM4TTokenizerFast

    backend = AutoTokenizer.from_pretrained(HUB["t5"]).backend_tokenizer
    languages = ["__eng__", "__fra__"]
    original = SeamlessM4TTokenizerFast(
        tokenizer_object=backend, additional_special_tokens=languages
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        tok = hfplug.Tokenizer.from_hf(original)
    assert tok.encode("Hello") == original("Hello", padding=False)["input_ids"]
    assert tok.encode("Hello") != original(text_target="Hello")["input_ids"]


def test_a_class_that_does_more_than_its_backend_is_refused():
    import transformers

    class Shouting(transformers.PreTrainedTokenizerFast):
        def __call__(self, text, **options):
            return super().__call__(text.upper(), **options)

    for cls, cause in [
        (transformers.LayoutLMv2TokenizerFast, "takes more than a text"),
        (Shouting, "its own code"),
    ]:
        original = cls(tokenizer_object=reference("bert"))
        with pytest.raises(UnsupportedError, match=f"{cls.__name__}.*{cause}"):
            hfplug.Tokenizer.from_hf(original)


@pytest.mark.parametrize("name", ["gpt2", "roberta", "bert"])
def test_an_ordinary_class_does_not_warn(name):
    original = auto_tokenizer(name)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert hfplug.Tokenizer.from_hf(original).encode(TEXT) == original.encode(TEXT)
