"""The short cuts through a tokenizer.json read what a whole parse and `tokenizers` read."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, processors

import hfplug
from hfplug.errors import TokenizerFileError
from hfplug.spec.document import added_token, parse_head, with_head
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import read_vocabulary
from tests import references
from tests.spec.folders import tiny_bpe, write

KEYS = ["model", "merges", "vocab", '"model":{', '"merges":[']


def assert_same_vocabulary(source, reference):
    vocabulary = read_vocabulary(source)
    assert vocabulary.ids == reference.get_vocab()
    assert vocabulary.tokens == {id: reference.id_to_token(id) for id in vocabulary.tokens}


@pytest.mark.parametrize("name", references.ONE_OF_EACH_FAMILY)
def test_real_vocabularies(name):
    source = Source(references.tokenizer_path(name).read_bytes())
    assert_same_vocabulary(source, references.reference(name))


@given(data=st.data(), added=st.lists(st.sampled_from(["b", "<x>", "<y>", "", *KEYS]), max_size=4))
def test_any_order_of_keys_and_any_added_tokens(data, added):
    vocab = {"u": 0, "a": 1, "ua": 2, "b": 50} | {key: 3 + at for at, key in enumerate(KEYS)}
    tokenizer = Tokenizer(models.BPE(vocab, [("u", "a")], unk_token="u"))
    template = processors.TemplateProcessing("model $A", special_tokens=[("model", 3)])
    tokenizer.post_processor = processors.Sequence([template])
    document = json.loads(tokenizer.to_str())
    document["added_tokens"] = [added_token(99, content) for content in added]
    if data.draw(st.booleans()):
        document["model"] = dict(data.draw(st.permutations(list(document["model"].items()))))
    if data.draw(st.booleans()):
        document = dict(data.draw(st.permutations(list(document.items()))))
    text = json.dumps(document, indent=data.draw(st.sampled_from([None, 2]))).encode()

    assert_same_vocabulary(Source(text), Tokenizer.from_buffer(text))
    assert read_vocabulary(Source(text)).unknown_id == 0
    assert parse_head(text) | {"model": document["model"]} == document
    changes = {"post_processor": None}
    assert json.loads(with_head(text, changes)) == document | changes


@pytest.mark.filterwarnings("ignore::hfplug.errors.FallbackWarning")
def test_an_id_that_int32_cannot_hold_is_refused(tmp_path):
    document = tiny_bpe()
    document["model"]["vocab"]["ab"] = 2**31 - 1
    tok = hfplug.Tokenizer.from_pretrained(write(tmp_path, {"tokenizer.json": document}))
    assert tok.encode_batch(["ab"]).to_pylist() == [[2**31 - 1]]
    document["model"]["vocab"]["ab"] = 2**31
    with pytest.raises(TokenizerFileError, match="has the id 2147483648"):
        hfplug.Tokenizer.from_pretrained(write(tmp_path, {"tokenizer.json": document}))
