"""Encodings of tiktoken give tiktoken's ids. They are built here, from other vocabularies."""

import json
import pickle
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.cli.main import main
from hfplug.errors import FallbackWarning, MismatchError, UnsupportedError
from hfplug.spec.byte_tokens import from_byte_level
from hfplug.spec.tiktoken import encoding as conversion
from hfplug.spec.tiktoken.patterns import translate
from hfplug.tokenizer import core_of
from tests import references

tiktoken = pytest.importorskip("tiktoken")
openai_public = pytest.importorskip("tiktoken_ext.openai_public")

BYTES = {bytes([byte]): byte for byte in range(256)}
ALPHABET = "aAsStTkKſ\u212aß'1٣²_ \n\r\t\x1c\x85\u3000./é\u0301中\u1c89\ua7ce\u200d"
OTHER_PATTERNS = [
    r"\w+|\W",
    r"\p{L}+",
    r"[\p{Han}]+|[\p{L}&&[^\p{Han}]]+|\pN{2}+|(?s:.)",
    r"(?i)'st|ss|[k-t]+|é|.",
    r"^a|\s$|\d{2,}+|\S{,2}+'|\b[[:alpha:]]+?\B|(?P<name>\x{20}|\.)",
]


@cache
def openai_pattern(name):
    """The pattern of a named encoding, without the download of its vocabulary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
        return openai_public.ENCODING_CONSTRUCTORS[name]()["pat_str"]


def make(pattern, ranks, special=None):
    return tiktoken.Encoding(
        "test", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special or {}
    )


@cache
def real(vocabulary, name):
    document = json.loads(references.tokenizer_path(vocabulary).read_bytes())
    special = {token["content"]: token["id"] for token in document["added_tokens"]}
    vocab = document["model"]["vocab"]
    ranks = {from_byte_level(token): id for token, id in vocab.items() if token not in special}
    return make(openai_pattern(name), ranks, special)


@cache
def pairs(pattern):
    """Any two letters that stand in one piece can merge, so ids show where the pieces end."""
    letters = [letter.encode() for letter in ALPHABET]
    tokens = [letter[:end] for letter in letters for end in (2, 3)]
    tokens += [left + right for left in letters for right in letters]
    encoding = make(
        pattern, {token: id for id, token in enumerate(dict.fromkeys([*BYTES, *tokens]))}
    )
    return encoding, hfplug.Tokenizer.from_tiktoken(encoding, strict=True)


@pytest.mark.parametrize(
    ("vocabulary", "name"),
    [("gpt2", "r50k_base"), ("gpt2", "cl100k_base"), ("gptoss", "o200k_base")],
)
def test_real_vocabularies(vocabulary, name, hard_texts):
    encoding = real(vocabulary, name)
    # tiktoken's regex engine gives up on very long runs.
    texts = [text[:5000] for text in hard_texts] + references.library_texts(60_000)
    texts += ["a<|endoftext|> 1234567 b  \n  <|endoftext|>  "]
    tok = hfplug.Tokenizer.from_tiktoken(encoding, strict=True)
    ids = [encoding.encode(text, allowed_special="all") for text in texts]
    assert tok.encode_batch(texts).to_pylist() == ids
    assert (tok.vocab_size, tok.eos_token_id) == (encoding.n_vocab, encoding.eot_token)
    split = hfplug.Tokenizer.from_tiktoken(encoding, split_special_tokens=True, strict=True)
    assert split.encode_batch(texts).to_pylist() == list(map(encoding.encode_ordinary, texts))


@pytest.mark.parametrize("pattern", ["r50k_base", "cl100k_base", "o200k_base", *OTHER_PATTERNS])
@given(texts=st.lists(st.text(ALPHABET, max_size=12), min_size=10, max_size=10))
def test_patterns_keep_their_meaning(pattern, texts):
    encoding, tok = pairs(openai_pattern(pattern) if pattern.endswith("_base") else pattern)
    assert tok.encode_batch(texts).to_pylist() == list(map(encoding.encode_ordinary, texts))


@pytest.mark.skipif(not hfplug.COMPILED, reason="too slow")
def test_unicode_classes_are_those_of_tiktoken():
    classes = [
        r"\p{Lu}",
        r"\p{Ll}",
        r"\p{Lt}",
        r"\p{Lm}",
        r"\p{L}",
        r"\p{M}",
        r"\d",
        r"\p{N}",
        r"\s",
    ]
    # Text that is not matched is dropped, and each class keeps another number of signs after it.
    pattern = "|".join(rf"{each}!{{{count}}}" for count, each in enumerate(classes, 1))
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x110000, 97)]
    text = "".join(f"{chr(code)}!!!!!!!!!" for code in codes)
    encoding = make(pattern, BYTES)
    tok = hfplug.Tokenizer.from_tiktoken(encoding, strict=True)
    assert tok.encode(text) == encoding.encode_ordinary(text)


@given(
    tokens=st.lists(st.text("ab", min_size=2, max_size=5), unique=True, max_size=14),
    texts=st.lists(st.text("ab ", max_size=14), min_size=10, max_size=10),
)
def test_any_ranks_merge_as_in_tiktoken(tokens, texts):
    ranks = BYTES | {token.encode(): 256 + 2 * at for at, token in enumerate(tokens)}
    encoding = make(r"[ab]+| ", ranks, {"bbb": 400})
    texts = [*texts, *tokens]
    for split in (False, True):
        tok = hfplug.Tokenizer.from_tiktoken(encoding, split_special_tokens=split, strict=True)
        allowed = {"allowed_special": set() if split else "all", "disallowed_special": ()}
        assert tok.encode_batch(texts).to_pylist() == [encoding.encode(t, **allowed) for t in texts]
    assert core_of(tok).source.encoding.encode_ordinary("bbb") == encoding.encode_ordinary("bbb")


def test_special_tokens_keep_their_ids(tmp_path):
    encoding = make(r"(?s:.)", BYTES, {"<a>": 300, "<b>": 310})
    tok = hfplug.Tokenizer.from_tiktoken(encoding)
    tok.save(tmp_path)
    for each in (tok, pickle.loads(pickle.dumps(tok)), hfplug.Tokenizer.from_pretrained(tmp_path)):
        assert each.encode("<b>é<a>") == encoding.encode("<b>é<a>", allowed_special="all")
        assert each.decode(each.encode("<b>é<a>"), skip_special_tokens=False) == "<b>é<a>"


@pytest.mark.parametrize(
    ("ranks", "split", "lost"),
    [(BYTES, True, "split_special_tokens"), (BYTES | {b"xyz": 256}, False, "the id 300 of '<a>'")],
)
def test_saving_refuses_what_a_file_cannot_keep(tmp_path, ranks, split, lost):
    encoding = make(r"\S+", ranks, {"<a>": 300})
    tok = hfplug.Tokenizer.from_tiktoken(encoding, split_special_tokens=split)
    with pytest.raises(ValueError, match=lost):
        tok.save(tmp_path / "tokenizer.json")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(tok)).encode("<a>") == tok.encode("<a>")


def test_a_special_token_beyond_ascii_decodes_as_it_is():
    tok = hfplug.Tokenizer.from_tiktoken(make(r"(?s:.)", BYTES, {"<é>": 300, "<｜東｜>": 301}))
    assert tok.decode(tok.encode("é<é><｜東｜>"), skip_special_tokens=False) == "é<é><｜東｜>"


def test_two_special_tokens_may_share_an_id():
    encoding = make(r"(?s:.)", BYTES, {"<a>": 300, "<b>": 300})
    assert hfplug.Tokenizer.from_tiktoken(encoding).encode("<a><b>") == [300, 300]


def test_verify_compares_with_tiktoken(monkeypatch):
    encoding = make(r"\p{N}{1,3}+|\D", BYTES | {b"34": 256})
    report = hfplug.verify(encoding, ["1234"])
    assert (report.ok, report.reference) == (True, "tiktoken")

    monkeypatch.setattr(conversion, "translate", str)  # Oniguruma's own reading
    misread = make(r"\p{N}{1,3}+|\D", BYTES | {b"34": 256})
    assert "tiktoken gives [51, 52] and hfplug [256]" in str(hfplug.verify(misread, ["1234"]))
    with pytest.raises(MismatchError, match="tiktoken gives"):
        pickle.loads(pickle.dumps(hfplug.tokenize_fn(misread, verify=1.0)))({"text": ["1234"]})


def test_an_encoding_by_name(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "mine", make(r"\S+", BYTES | {b"ab": 256}))
    assert hfplug.Tokenizer.from_tiktoken("mine").encode("ab") == [256]
    (tmp_path / "a.txt").write_text("ab abc")
    assert main(["verify", str(tmp_path / "a.txt"), "-t", "tiktoken:mine", "--json"]) == 0
    assert (
        json.loads(capsys.readouterr().out).items()
        >= {"reference": "tiktoken", "tokens": 3}.items()
    )
    with pytest.raises(ValueError, match="Unknown encoding"):
        hfplug.Tokenizer.from_tiktoken("no_such_encoding")


def test_what_the_engine_lacks_falls_back():
    encoding = make(r"(?:ab)++a|(?=abc)ab|.", BYTES | {b"ab": 256})
    with pytest.warns(FallbackWarning):
        tok = hfplug.Tokenizer.from_tiktoken(encoding)
    assert tok.encode("abab abc ababa") == encoding.encode("abab abc ababa")


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?m:a$)", "a(?i)b", "(?x)a b", r"\<a", "a**"])
def test_what_cannot_be_translated_is_refused(pattern):
    with pytest.raises(UnsupportedError, match="cannot translate"):
        translate(pattern)


def test_what_is_no_whole_encoding_is_refused():
    with pytest.raises(UnsupportedError, match="byte 0x00"):
        hfplug.Tokenizer.from_tiktoken(make(".", {b"a": 0}))
    with pytest.raises(TypeError, match="but got dict"):
        hfplug.Tokenizer.from_tiktoken({})
