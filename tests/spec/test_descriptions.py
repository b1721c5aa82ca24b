"""Files that are damaged, and pipelines that the engine leaves to `tokenizers`."""

import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import hfplug
from hfplug.errors import FallbackWarning, TokenizerFileError

VOCAB = {"a": 0, "b": 1, "ab": 2, "<s>": 3}


def small(**options):
    return Tokenizer(models.BPE(VOCAB, [("a", "b")], **options))


def template(single):
    return processors.TemplateProcessing(single, special_tokens=[("<s>", 3)])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.merges", [["a", "zebra"]], "token 'zebra', which is not in the vocabulary"),
        ("model.merges", ["b a"], "token 'ba', which is not in the vocabulary"),
        ("model.merges", ["a b c"], "is not two tokens"),
        ("model.vocab", {"a": "one"}, "not a natural number"),
        ("model.vocab", ["a"], "not a tokenizer.json"),
        ("model.merges", [[1, 2]], "not a tokenizer.json"),
        ("model", None, "not a tokenizer.json"),
        ("post_processor.special_tokens", {}, "names the token '<s>'"),
        ("pre_tokenizer", {"type": "Digits"}, "lacks the field 'individual_digits'"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "AAAA"}, "damaged"),
        ("normalizer", {"type": "Unheard"}, "tokenizers cannot read it"),
        ("version", "2.0", "format version 2.0"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, path, value, message):
    reference = small()
    reference.post_processor = template("<s> $A")
    part = document = json.loads(reference.to_str())
    *parents, key = path.split(".")
    for parent in parents:
        part = part[parent]
    part[key] = value
    (tmp_path / "broken.json").write_text(json.dumps(document))
    with pytest.raises(TokenizerFileError, match=f"broken.json.*{message}"):
        hfplug.Tokenizer.from_file(tmp_path / "broken.json")


def test_dropout_falls_back():
    with pytest.warns(FallbackWarning, match="BPE dropout"):
        assert hfplug.Tokenizer.from_hf(small(dropout=1.0)).encode("ab") == [0, 1]
    assert hfplug.Tokenizer.from_hf(small(dropout=0.0), strict=True).encode("ab") == [2]


@pytest.mark.parametrize(
    ("stage", "component", "named"),
    [
        ("pre_tokenizer", pre_tokenizers.UnicodeScripts(), "UnicodeScripts"),
        ("pre_tokenizer", pre_tokenizers.FixedLength(1), "FixedLength"),
        ("post_processor", template("$A <s> $A"), "TemplateProcessing"),
        (
            "post_processor",
            processors.Sequence([processors.BertProcessing(("b", 1), ("<s>", 3))] * 2),
            "twice",
        ),
    ],
)
def test_an_uncovered_component_is_named(stage, component, named):
    reference = small()
    setattr(reference, stage, component)
    with pytest.warns(FallbackWarning, match=named):
        tok = hfplug.Tokenizer.from_hf(reference)
    assert tok.backend == "tokenizers"
    for special in (True, False):
        right = reference.encode("abba", add_special_tokens=special).ids
        assert tok.encode("abba", special) == right
        assert tok.encode_batch(["abba"], special).to_pylist() == [right]
        assert tok.count_batch(["abba"], special).tolist() == [len(right)]


@pytest.mark.parametrize(
    "model",
    [
        models.BPE(VOCAB, [], unk_token="<unk>"),
        models.WordPiece(VOCAB),
        models.WordLevel(VOCAB),
        models.Unigram([("a", -1.0)], None, False),
    ],
)
def test_a_missing_unknown_token_is_an_error_only_when_needed(model):
    tok = hfplug.Tokenizer.from_hf(Tokenizer(model), strict=True)
    with pytest.raises(ValueError, match="unknown token"):
        tok.encode("?")
    assert tok.encode("a") == [0]


def test_a_header_of_merges_txt_is_dropped_wherever_it_stands(tmp_path):
    document = json.loads(small().to_str())
    document["model"]["vocab"] |= {"#version": 4, "#versiona": 5, "ba": 6}
    document["model"]["merges"] = ["#version: 0.2", "b a", "#version a", "a b", "#version: 0.2 x"]
    (tmp_path / "t.json").write_text(json.dumps(document))
    expected = Tokenizer.from_file(str(tmp_path / "t.json")).encode("abab").ids
    assert hfplug.Tokenizer.from_file(tmp_path / "t.json", strict=True).encode("abab") == expected


def test_a_template_id_past_32_bits_is_refused_before_a_fallback():
    reference = small(dropout=1.0)
    reference.post_processor = processors.BertProcessing(("b", 1), ("<s>", 2**31))
    with pytest.raises(ValueError, match="2147483648|2,147,483,648"):
        hfplug.Tokenizer.from_hf(reference)
