import json

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import models, pre_tokenizers, trainers

import hfplug
from hfplug import train_bpe
from hfplug.cli.main import main
from hfplug.errors import FallbackWarning
from hfplug.spec.byte_tokens import BYTE_TOKENS
from hfplug.training.text import words
from tests import references

pytestmark = pytest.mark.filterwarnings("error::hfplug.errors.FallbackWarning")

BYTES = pre_tokenizers.ByteLevel.alphabet()
SIZE = 2000 if hfplug.COMPILED else 500


@pytest.fixture(scope="module")
def texts():
    return references.library_texts(200_000 if hfplug.COMPILED else 10_000) + [
        text[:300] for text in references.hard_texts()
    ]


def learned(tokenizer):
    is_ours = isinstance(tokenizer, hfplug.Tokenizer)
    model = json.loads(tokenizer._core.source.text if is_ours else tokenizer.to_str())["model"]
    return model["vocab"], model["merges"]


def trained_by_hf(texts, vocab_size, like=None, initial_alphabet=BYTES, **options):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if like is not None:
        tokenizer.normalizer, tokenizer.pre_tokenizer = like.normalizer, like.pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, initial_alphabet=initial_alphabet, show_progress=False, **options
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def test_an_example_small_enough_to_check_by_eye():
    _, merges = learned(train_bpe(["low lower lowest"], 260))
    assert merges == [["l", "o"], ["lo", "w"], ["Ġ", "low"], ["Ġlow", "e"]]


@given(
    st.lists(st.text("aaab é", min_size=1, max_size=40), min_size=1, max_size=8),
    st.integers(260, 330),
    st.fixed_dictionaries(
        {},
        optional={
            "min_frequency": st.integers(0, 4),
            "max_token_length": st.integers(1, 7),
            # Some of these are also letters, or are learned again.
            "special_tokens": st.lists(st.sampled_from(["<s>", "a", "aa", "ab", "Ġ"]), max_size=4),
        },
    ),
)
def test_ties_runs_and_limits_are_as_in_hf(texts, vocab_size, options):
    ours = train_bpe(texts, vocab_size, **options)
    assert learned(ours) == learned(trained_by_hf(texts, vocab_size, **options))


def test_real_text_is_as_in_hf(texts):
    ours, theirs = train_bpe(texts, SIZE), trained_by_hf(texts, SIZE)
    assert ours.backend == "native"
    assert learned(ours) == learned(theirs)


def test_one_long_word():
    texts = ["a" * 5001, "ab" * 1000]
    assert learned(train_bpe(texts, 300)) == learned(trained_by_hf(texts, 300))


@pytest.mark.parametrize("like", ["roberta", "smollm2", "modernbert", "qwen3", "mistral"])
def test_like_keeps_the_pipeline_and_the_special_tokens(like, texts):
    texts = [text[:2000] for text in texts]
    original = references.reference(like)
    added = original.get_added_tokens_decoder()
    specials = [added[at].content for at in sorted(added) if added[at].special] + ["<new>"]
    ours = train_bpe(texts, SIZE + 1000, like=references.load(like), special_tokens=["<new>"])

    reserved, alphabet = (list(BYTE_TOKENS), []) if like == "mistral" else ([], BYTES)
    theirs = trained_by_hf(
        texts, SIZE + 1000, original, alphabet, special_tokens=specials + reserved
    )
    assert learned(ours) == learned(theirs)
    assert hfplug.verify(ours, texts).ok
    assert ours._core.reference.encode("").tokens == original.encode("").tokens
    assert ours.decode(ours.encode(""), False) == original.decode(original.encode("").ids, False)
    assert ours.decode(ours.encode("an unseen 🦆")) == "an unseen 🦆"


@pytest.mark.filterwarnings("ignore::hfplug.errors.FallbackWarning")
def test_like_keeps_word_affixes():
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    like = tokenizers.Tokenizer(models.BPE(**affixes))
    like.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    # HF numbers affixed letters in no fixed order, so no two counts here are equal.
    texts = ["abc " * 7, "abd " * 4, "cbc " * 2, "ab"]
    vocab, merges = learned(train_bpe(texts, 12, like=like))
    their_vocab, their_merges = learned(trained_by_hf(texts, 12, like, [], **affixes))
    assert (set(vocab), merges) == (set(their_vocab), their_merges)


def test_a_pipeline_outside_the_engine_trains_with_a_warning(texts):
    like = tokenizers.Tokenizer(models.BPE())
    like.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(r"(\w)\1|\s"), "isolated")
    with pytest.warns(FallbackWarning):
        ours = train_bpe(texts[:1], 300, like=like)
    assert learned(ours) == learned(trained_by_hf(texts[:1], 300, like, []))


def test_every_source_and_any_workers_give_one_result(texts, tmp_path, monkeypatch):
    from datasets import Dataset

    expected = learned(train_bpe(texts, SIZE, workers=1))
    monkeypatch.setattr(words, "TASK_BYTES", 4000)
    for at in range(3):
        rows = [json.dumps({"text": text}) + "\n" for text in texts[at::3]]
        (tmp_path / f"{at}.jsonl").write_text("".join(rows))
    chunked = pa.chunked_array([texts[at::9] for at in range(9)])
    for source in iter(texts), chunked, Dataset.from_dict({"text": texts}), tmp_path:
        assert learned(train_bpe(source, SIZE, workers=2)) == expected


@pytest.mark.skipif(not hfplug.COMPILED, reason="the file must be several MB to be divided")
def test_a_long_text_file_is_never_divided_inside_a_word(tmp_path):
    text = " ".join(["pneumonoultramicroscopic" * 40] * 20_000)
    (tmp_path / "long.txt").write_text(text)
    assert learned(train_bpe(tmp_path / "long.txt", 999)) == learned(train_bpe([text], 999))


def test_tokenizers_and_transformers_load_what_is_saved(texts, tmp_path):
    from transformers import PreTrainedTokenizerFast

    ours = train_bpe(texts, SIZE, special_tokens=["<|end|>"])
    path = str(tmp_path / "tokenizer.json")
    ours.save(path)
    text = "def naïve(x):\n    return x<|end|>"
    ids = ours.encode(text)
    assert ids[-1] == 0
    assert tokenizers.Tokenizer.from_file(path).encode(text).ids == ids
    loaded = PreTrainedTokenizerFast(tokenizer_file=path)
    assert loaded(text)["input_ids"] == ids
    assert loaded.decode(ids) == text


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"texts": []}, ValueError, "nothing to train on"),
        ({"texts": ["", ""]}, ValueError, "nothing to train on"),
        ({"vocab_size": 255}, ValueError, "at least 256"),
        ({"vocab_size": 256, "special_tokens": ["<s>"]}, ValueError, "at least 257"),
        ({"vocab_size": 300.0}, TypeError, "vocab_size must be an integer"),
        ({"min_frequency": -1}, ValueError, "min_frequency must be at least 0"),
        ({"max_token_length": 0}, ValueError, "max_token_length must be at least 1"),
        ({"special_tokens": "<s>"}, TypeError, "is a list"),
        ({"special_tokens": [""]}, ValueError, "is empty"),
    ],
)
def test_bad_input_is_explained(change, error, message):
    with pytest.raises(error, match=message):
        train_bpe(**{"texts": ["some text"], "vocab_size": 300} | change)


def test_like_must_be_bpe(bert):
    with pytest.raises(ValueError, match="WordPiece"):
        train_bpe(["some text"], 300, like=bert)


def test_command(texts, tmp_path, capsys):
    source, output = tmp_path / "text.txt", tmp_path / "new" / "tokenizer.json"
    source.write_text(texts[0], "utf-8", newline="")
    command = ["train", str(source), "--vocab-size", "300", "--special-token", "<s>", "-o"]
    assert main([*command, str(output), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary == {"output": str(output), "vocab_size": 300, "merges": 43}
    expected = learned(trained_by_hf(texts[:1], 300, special_tokens=["<s>"]))
    assert learned(hfplug.Tokenizer.from_file(output)) == expected

    assert main([*command, str(output.parent)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, str(output.parent), "--overwrite", "--min-frequency", "999999"]) == 0
    assert "only 257 tokens" in capsys.readouterr().err


@pytest.mark.parametrize("batch", [list, tuple, pa.array, np.array])
@pytest.mark.parametrize("container", [list, iter])
def test_batches_of_texts_are_texts(batch, container):
    groups = [["the cat", "the hat"], ["a cat sat"], ["that hat"]]
    batches = container([*map(batch, groups), [], "the mat"])
    expected = trained_by_hf([*groups, [], "the mat"], 270)
    assert learned(train_bpe(batches, 270, progress=False)) == learned(expected)
