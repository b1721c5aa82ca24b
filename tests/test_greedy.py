import pickle
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.errors import UnsupportedError
from tests import references
from tests.training import naive

LOSSLESS = ["gpt2", "roberta", "modernbert", "qwen3", "mistral"]
# Each of these is changed or lost by some tokenizer's usual pipeline.
FRAGILE = [" ", "  ", "\t", "\n", "\0", "▁", "<0x41>", "e\u0301", "Ġ", "\U0010ffff", "word"]
FRAGILE += ["<s>", "<unk>", " <mask>", " [MASK]", "<|endoftext|>", "<tool_call>"]
DIFFERS = "unbelievably antidisestablishmentarian hyperparameters"
texts = st.lists(st.sampled_from(FRAGILE) | st.text(max_size=8)).map("".join)


@cache
def greedy(name):
    return references.load(name).greedy()


@cache
def vocab_of(name):
    return references.reference(name).get_vocab(with_added_tokens=False)


def test_the_longest_match_is_not_bpe(gpt2):
    assert greedy("gpt2").backend == "native"
    assert greedy("gpt2").encode(DIFFERS) != gpt2.encode(DIFFERS)


@given(texts)
def test_byte_level_equals_the_naive_twin(text):
    pieces = references.reference("gpt2").pre_tokenizer.pre_tokenize_str(text)
    expected = [at for piece, _ in pieces for at in naive.encode_greedily(piece, vocab_of("gpt2"))]
    assert greedy("gpt2").encode(text) == expected


def test_each_token_has_its_own_offsets():
    tokenize = hfplug.tokenize_fn(greedy("gpt2"), return_offsets_mapping=True)
    row = tokenize({"text": DIFFERS})
    spelled = [greedy("gpt2").decode(token) for token in row["input_ids"]]
    assert [DIFFERS[start:end] for start, end in row["offset_mapping"]] == spelled


@cache
def mistral_bytes():
    vocab = vocab_of("mistral")
    fallback = {bytes([byte]): vocab[f"<0x{byte:02X}>"] for byte in range(256)}
    last = max(fallback.values())  # the special tokens come before these
    return fallback | {t.replace("▁", " ").encode(): at for t, at in vocab.items() if at > last}


@given(texts)
def test_sentencepiece_equals_the_naive_twin(text):
    expected = naive.encode_greedily(text.encode(), mistral_bytes())
    assert greedy("mistral").encode(text, add_special_tokens=False) == expected


@pytest.mark.parametrize("family", LOSSLESS)
@given(text=texts)
def test_no_text_is_lost(family, text):
    tok = greedy(family)
    assert tok.decode(tok.encode(text)) == text


@pytest.mark.parametrize("family", LOSSLESS)
def test_hard_texts_whole_and_streamed(family):
    tok = greedy(family)
    text = " ".join(text[:200] for text in references.hard_texts())
    ids = tok.encode(text)
    assert tok.decode(ids) == text
    data = text.encode()
    arrays = list(tok.encode_stream(data[at : at + 7] for at in range(0, len(data), 7)))
    assert len(arrays) > 10
    assert [token for array in arrays for token in array.tolist()] == ids


def test_special_and_added_tokens_keep_their_ids():
    tok, original = greedy("modernbert"), references.load("modernbert")
    text = "a" + " " * 9 + "|||EMAIL_ADDRESS|||[unused7]"
    assert tok.encode(text) == original.encode(text)
    assert tok.decode(tok.encode("a"), skip_special_tokens=False) == "[CLS]a[SEP]"
    assert greedy("gpt2")._core.eos_id() == 50256


def test_pickles_as_greedy_with_its_own_fingerprint(gpt2):
    from datasets.fingerprint import Hasher

    copy = pickle.loads(pickle.dumps(greedy("gpt2")))
    assert copy.encode(DIFFERS) == greedy("gpt2").encode(DIFFERS)
    assert copy.greedy() is copy
    ours, copied, plain = (Hasher.hash(hfplug.count_fn(t)) for t in (greedy("gpt2"), copy, gpt2))
    assert ours == copied != plain


def test_never_passes_for_bpe(tmp_path):
    with pytest.raises(ValueError, match="cannot describe greedy"):
        greedy("gpt2").save(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="no greedy encoding"):
        hfplug.verify(greedy("gpt2"), ["text"])
    with pytest.raises(ValueError, match="no greedy encoding"):
        pickle.loads(pickle.dumps(greedy("gpt2")._core.source)).reference()


def test_map_functions_give_greedy_ids():
    tok, batch = greedy("roberta"), {"text": [DIFFERS, "a"]}
    ids = tok.encode(DIFFERS)
    tokenize = hfplug.tokenize_fn(tok, split_special_tokens=True, truncation=True, max_length=99)
    assert tokenize(batch)["input_ids"][0] == ids
    assert hfplug.pack_fn(tok, block_size=len(ids), remainder="drop")(batch)["input_ids"] == [ids]


def test_written_files_have_room_for_the_end_of_text_id(tmp_path):
    output = hfplug.tokenize([DIFFERS], greedy("gpt2"), tmp_path, format="nanogpt")
    ids = np.fromfile(output.files[0], "<u2").tolist()
    assert ids == [*greedy("gpt2").encode(DIFFERS), 50256]


def test_statistics_name_the_tokens_of_the_original():
    original, ours = hfplug.stats(["a"], [references.load("roberta"), greedy("roberta")]).values()
    assert ours.most_common() == original.most_common()
    assert ours.vocab_size == original.vocab_size
    with pytest.raises(ValueError, match="different tokenizers"):
        ours + original


def test_never_falls_back():
    outside = tokenizers.Tokenizer.from_buffer(
        hfplug.train_bpe(["some text"], 260)._core.source.text
    )
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"(\w)\1"), "isolated")
    outside.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([split, outside.pre_tokenizer])
    with pytest.warns(hfplug.errors.FallbackWarning):
        tok = hfplug.Tokenizer.from_hf(outside)
    with pytest.raises(UnsupportedError):
        tok.greedy()


@pytest.mark.parametrize(
    ("family", "message"), [("smollm2", "no token for"), ("bert", "WordPiece"), ("t5", "Unigram")]
)
def test_what_cannot_be_lossless_is_refused(family, message):
    with pytest.raises(ValueError, match=message):
        greedy(family)


def test_training_like_a_greedy_tokenizer_uses_its_origin():
    like = [references.load("roberta"), greedy("roberta")]
    plain, from_greedy = (hfplug.train_bpe(["some text"], 270, like=tok) for tok in like)
    assert plain._core.source == from_greedy._core.source
