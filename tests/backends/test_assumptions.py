"""A release of `tokenizers` that is newer than any we know."""

import pytest
import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

import hfplug
from hfplug.backends import loading
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.spec.source import Source
from tests import references
from tests.spec.folders import as_bytes, tiny_bpe

INSTALLED = tokenizers.__version__


@pytest.fixture(autouse=True)
def newer_release(monkeypatch, tmp_path):
    monkeypatch.setattr(tokenizers, "__version__", "0.99.0")
    monkeypatch.setattr(loading, "_recent", {})
    monkeypatch.setenv("HFPLUG_CACHE", str(tmp_path / "cache"))


@pytest.mark.skipif(not hfplug.COMPILED, reason="too slow")
@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_one_that_agrees_is_replaced_by_the_engine(name):
    tok = hfplug.Tokenizer.from_file(references.tokenizer_path(name), strict=True)
    assert tok.encode("Hello") == references.reference(name).encode("Hello").ids


@pytest.mark.skipif(not hfplug.COMPILED, reason="too slow")
def test_graphemes_are_compared():
    """An unknown release is taken to split graphemes as the newest does, and 0.22 does not."""
    path = references.tokenizer_path("t5")
    if INSTALLED.startswith("0.22."):
        with pytest.raises(UnsupportedError, match="tokenizers 0.99.0"):
            hfplug.Tokenizer.from_file(path, strict=True)
    else:
        tok = hfplug.Tokenizer.from_file(path, strict=True)
        assert tok.encode("Hello") == references.reference("t5").encode("Hello").ids


def new_letter(reference):
    """As if Unicode had assigned U+0378. No id of this vocabulary shows it, but the words do."""
    split = pre_tokenizers.Split(Regex(r"(?<=\x{378})\."), "isolated")
    reference.pre_tokenizer = pre_tokenizers.Sequence([split, reference.pre_tokenizer])


def new_mapping(reference):
    reference.normalizer = normalizers.Replace("\u0378", "a")


@pytest.mark.parametrize("change", [new_letter, new_mapping])
def test_one_that_differs_does_the_work_itself(monkeypatch, change):
    unchanged = Source.reference

    def changed(source):
        change(reference := unchanged(source))
        return reference

    monkeypatch.setattr(Source, "reference", changed)
    source = Source(as_bytes(tiny_bpe()))
    with pytest.warns(FallbackWarning, match="tokenizers 0.99.0"):
        tok = hfplug.Tokenizer(source)
    assert tok.encode("\u0378") == changed(source).encode("\u0378").ids


def test_one_with_another_interface_is_named(monkeypatch):
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(ImportError, match="tokenizers<1"):
        hfplug.Tokenizer(Source(as_bytes(tiny_bpe())))
