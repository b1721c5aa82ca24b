"""Tokenizers that were saved without a tokenizer.json."""

import json
import shutil
import sys

import pytest
import transformers
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

import hfplug
from hfplug.errors import TokenizerFileError
from tests.references import HUB, reference_ids
from tests.spec.folders import tiny_bpe, write

TEXTS = ["Hello, wörld! 12345", "", "Two  Words\n東京"]
WORDS = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\nHello\n"


def older_files():
    model = tiny_bpe()["model"]
    merges = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in model["merges"])
    return {"vocab.json": model["vocab"], "merges.txt": merges}


def test_a_hub_model_with_only_a_vocab_txt():
    name = "dslim/bert-base-NER"
    tok = hfplug.Tokenizer.from_pretrained(name, strict=True)
    expected = AutoTokenizer.from_pretrained(name)(TEXTS)["input_ids"]
    assert tok.encode_batch(TEXTS).to_pylist() == expected


def test_a_sentencepiece_model(tmp_path):
    pytest.importorskip("sentencepiece")
    for file in ("spiece.model", "config.json"):
        shutil.copy(hf_hub_download(HUB["t5"], file), tmp_path)
    tok = hfplug.Tokenizer.from_pretrained(tmp_path, strict=True)
    assert tok.encode_batch(TEXTS).to_pylist() == reference_ids("t5", TEXTS)
    assert tok.eos_token_id == 1


@pytest.mark.skipif(transformers.__version__ < "5", reason="transformers 4 needs to know the class")
def test_a_tokenizer_model_with_nothing_beside_it(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    file = shutil.copy(hf_hub_download(HUB["t5"], "spiece.model"), tmp_path / "tokenizer.model")
    expected = sentencepiece.SentencePieceProcessor(model_file=str(file)).encode(TEXTS)
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode_batch(TEXTS).to_pylist() == expected


def test_the_settings_are_followed(tmp_path):
    stated = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    write(tmp_path / "sub", {"vocab.txt": WORDS, "tokenizer_config.json": stated})
    assert hfplug.Tokenizer.from_pretrained(tmp_path, subfolder="sub").encode("Hello") == [2, 6, 3]


@pytest.mark.parametrize(
    ("files", "text", "ids"),
    [({"vocab.txt": WORDS}, "Hello", [2, 6, 3]), (older_files(), "ab12", [258, 259])],
)
def test_no_class_is_guessed(tmp_path, files, text, ids):
    with pytest.raises(TokenizerFileError, match="no file names the class") as caught:
        hfplug.Tokenizer.from_pretrained(write(tmp_path, files))
    advised = str(caught.value).rpartition("as in ")[2].rstrip(".")
    write(tmp_path, {"tokenizer_config.json": advised})
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode(text) == ids


@pytest.mark.parametrize(
    "files",
    [
        older_files() | {"config.json": {"model_type": "bert"}},
        older_files() | {"config.json": {"model_type": "t5"}},
        {"vocab.txt": WORDS, "config.json": {"model_type": "xlm-roberta"}},
        {"vocab.txt": WORDS, "config.json": {"model_type": "gpt2"}},
        {"vocab.json": older_files()["vocab.json"]},
        {"merges.txt": older_files()["merges.txt"]},
        {"vocab.txt": "version https://git-lfs.github.com/spec/v1\n"},
        {"tokenizer.model": "not a model", "config.json": {"model_type": "llama"}},
        {"tokenizer.model": "not a model", "config.json": {"model_type": "bert"}},
    ],
)
def test_no_vocabulary_is_made_up(tmp_path, files):
    pytest.importorskip("sentencepiece")
    with pytest.raises(TokenizerFileError):
        hfplug.Tokenizer.from_pretrained(write(tmp_path, files))


def test_one_of_the_files_is_not_enough(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"a": 0}))
    with pytest.raises(TokenizerFileError, match="Pass its folder"):
        hfplug.Tokenizer.from_pretrained(tmp_path / "vocab.json")


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(ImportError, match="pip install transformers sentencepiece"):
        hfplug.Tokenizer.from_pretrained(write(tmp_path, {"spiece.model": "x"}))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"vocab.txt": "\ufeff[PAD]\n[UNK]\na\nb"}, "vocab.txt starts with a byte order mark"),
        ({"vocab.txt": ""}, "vocab.txt is empty"),
        ({"merges.txt": "a b"}, "not its vocab.json"),
        ({"vocab.json": {"a": 0, "b": 1}}, "also needs its merges.txt"),
    ],
)
def test_a_faulty_vocabulary_is_named(tmp_path, files, cause):
    with pytest.raises(TokenizerFileError, match=cause):
        hfplug.Tokenizer.from_pretrained(write(tmp_path, files))
