"""A saved tokenizer loads with the same ids and settings."""

from pathlib import Path

import pytest
import tokenizers
import transformers
from transformers import AutoTokenizer

import hfplug
from hfplug.spec.source import Source
from hfplug.tokenizer import core_of
from tests.references import tokenizer_path
from tests.spec.folders import tiny_bpe, write
from tests.spec.test_settings import TEXTS, comparable

STATED = {
    "tokenizer_class": "GPT2Tokenizer",
    "eos_token": "<end>",
    "unk_token": None,
    "pad_token": "<new>",
    "additional_special_tokens": ["<newer>"],
    "model_max_length": 9,
    "padding_side": "left",
    "chat_template": [{"name": "default", "template": "é"}, {"name": "rag", "template": "y"}],
}


def model(folder, **stated):
    return write(folder, {"tokenizer.json": tiny_bpe(), "tokenizer_config.json": STATED | stated})


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("live", [False, True])
def test_a_folder_keeps_the_settings(tmp_path, split, live):
    original = AutoTokenizer.from_pretrained(model(tmp_path / "a", split_special_tokens=split))
    tok = (
        hfplug.Tokenizer.from_hf(original)
        if live
        else hfplug.Tokenizer.from_pretrained(tmp_path / "a")
    )
    stale = {"special_tokens_map.json": {"eos_token": "ab"}, "chat_template.jinja": "stale"}
    tok.save(write(tmp_path / "b", stale))
    ours, theirs = (
        hfplug.Tokenizer.from_pretrained(tmp_path / "b"),
        AutoTokenizer.from_pretrained(tmp_path / "b"),
    )
    assert (
        ours.encode_batch(TEXTS).to_pylist() == theirs(TEXTS).input_ids == original(TEXTS).input_ids
    )
    assert ours.eos_token_id == theirs.eos_token_id == 260
    assert theirs.chat_template == original.chat_template
    for key in (
        "bos_token",
        "pad_token",
        "extra_special_tokens",
        "chat_template",
        "padding_side",
        "model_max_length",
    ):
        assert comparable(core_of(ours).config)[key] == comparable(core_of(tok).config)[key]


def test_saving_in_place_leaves_the_settings_as_they_were(tmp_path):
    before = (model(tmp_path, own_key=1) / "tokenizer_config.json").read_bytes()
    hfplug.Tokenizer.from_pretrained(tmp_path).save(tmp_path)
    assert (tmp_path / "tokenizer_config.json").read_bytes() == before


def test_no_file_is_written_through_a_link(tmp_path):
    """In the hub's cache, one linked file may serve several models."""
    blobs = write(tmp_path / "blobs", {"tokenizer.json": "{}", "tokenizer_config.json": "{}"})
    (tmp_path / "saved").mkdir()
    for blob in blobs.iterdir():
        (tmp_path / "saved" / blob.name).symlink_to(blob)
    hfplug.Tokenizer.from_pretrained(model(tmp_path / "model")).save(tmp_path / "saved")
    assert [blob.read_text() for blob in blobs.iterdir()] == ["{}", "{}"]
    assert hfplug.Tokenizer.from_pretrained(tmp_path / "saved").eos_token_id == 260


def test_the_settings_of_another_tokenizer_are_no_place_for_a_bare_one(tmp_path):
    write(tmp_path, {"bare.json": tiny_bpe() | {"normalizer": {"type": "Lowercase"}}})
    with pytest.raises(ValueError, match="settings of another tokenizer"):
        hfplug.Tokenizer.from_file(tmp_path / "bare.json").save(model(tmp_path / "model"))


@pytest.mark.parametrize("bare", [False, True])
def test_a_running_unigram_keeps_its_scores(tmp_path, bare):
    live = Source(Path(tokenizer_path("t5")).read_bytes(), live=True).reference()
    text = "------- ......."
    expected = live.encode(text).ids
    wrapped = live
    if not bare:
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=live, eos_token="</s>")
        wrapped.backend_tokenizer.model = live.model
    tok = hfplug.Tokenizer.from_hf(wrapped)
    with pytest.raises(ValueError, match="Unigram model's scores.*Save to a folder"):
        tok.save(tmp_path / "alone.json")
    for _ in range(2):
        tok.save(tmp_path)
        tok = hfplug.Tokenizer.from_pretrained(tmp_path)
        assert tok.encode(text) == expected
    rounded = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert rounded.encode(text).ids != expected
