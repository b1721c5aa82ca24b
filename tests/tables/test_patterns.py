"""Regular expressions: what is covered splits as Oniguruma does, and the rest is refused."""

import random

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

import hfplug
from hfplug.errors import FallbackWarning, UnsupportedError
from tests.engine import checks
from tests.engine.random_pipelines import PATTERNS, RARE, random_regex, random_text
from tests.engine.test_random_pipelines import unless_it_panics

OUTSIDE = [
    *(r"(?=a(?=bc))a", r"(?<=ab)c", r"(a)\1", r"(?>a+)b", r"(?:ab)++", r"(?m:.)", r"\Xa"),
    *(r"[[:alpha:]]", r"\p{Runic}", r"(?i:ss)", r"(?i:é)", r"(?i:[^a])", r"a(?i)b", r"\h", "[]a]"),
    *(r"(?:a*)+b", r"[a-c-e]", r"(?<name>a)", r"[ab]*a[ab]{20}", r"(?i:s(?:t))", r"a{"),
    *(r"\b.*a", r"(?=\S).*#", r"\b(?:.+)?a", r"(?:\b.*a)+", r"\b(?:.*a|.*b)", r"(?:\b)(.*)a"),
    *(r"(?i:\x73\x73)", r"(?i:\x{66}\u0069)", r"(?i:s\x74)", r"(?i:[s][s])"),
]
LOOKING_AHEAD = [
    *(r"\d{1,3}(?=(?:\d{3})*\b)", r"(?=(\d{3})+(?!\d))", r"a*", r"\b", r"(?!ab|\s+$).", r"|a"),
    r"\p{L}+|\p{N}{1,3}(?=(?:\p{N}{3})*(?:\P{N}|$))| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
]


def splitting_at(pattern, behavior="isolated", invert=False):
    """Each piece is one token, spelled as it was found, so offsets and words show the split."""
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0)], 0, False))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), behavior, invert)
    return tokenizer


def assert_splits_alike(pattern, rng, *how, may_be_refused=False):
    reference = splitting_at(pattern, *how)
    try:
        backend = checks.native(reference)
    except UnsupportedError as error:
        assert may_be_refused and "an assertion before" in str(error)
        return
    texts = [random_text(rng) for _ in range(40)] + ["".join(RARE)]
    texts += [f"a{'1' * size} {'2' * size}.{'٣' * size}" for size in range(11)]
    texts = [text for text in texts if unless_it_panics(reference.encode, text) is not None]
    checks.assert_same_alignment(backend, reference, texts)
    checks.assert_same_ids(backend, reference, texts)


@pytest.mark.parametrize("pattern", [*PATTERNS, r"(?i)'s|k+", r"[\w]+", r"\p{^Letter}+?\x{61}"])
def test_patterns_like_those_of_real_models(pattern):
    assert_splits_alike(pattern, random.Random(0))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["isolated", "removed", "contiguous", "merged_with_next", "merged_with_previous"]
)
@pytest.mark.parametrize("pattern", LOOKING_AHEAD)
def test_long_look_aheads_and_empty_matches(pattern, behavior, invert):
    assert_splits_alike(pattern, random.Random(0), behavior, invert)


@pytest.mark.parametrize("pattern", LOOKING_AHEAD[:2])
def test_digit_groups_leave_prose_its_cuts(pattern):
    reference = splitting_at(pattern)
    reference.pre_tokenizer = pre_tokenizers.Sequence(
        [reference.pre_tokenizer, pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    assert len(checks.parts(checks.native(reference), "some words, and 1234567 more " * 9)) >= 36


def test_a_replacement_of_no_text_falls_back():
    reference = splitting_at("a")
    reference.normalizer = normalizers.Replace(Regex("b*"), "c")
    with pytest.raises(UnsupportedError, match="no text"):
        checks.native(reference)


@pytest.mark.parametrize("seed", range(60 if hfplug.COMPILED else 10))
def test_random_patterns(seed):
    rng = random.Random(seed)
    assert_splits_alike(random_regex(rng), rng, may_be_refused=True)


@pytest.mark.parametrize("pattern", OUTSIDE)
def test_other_syntax_falls_back_with_a_warning(pattern):
    reference = splitting_at(pattern)
    with pytest.raises(UnsupportedError, match="pattern"):
        hfplug.Tokenizer.from_hf(reference, strict=True)
    with pytest.warns(FallbackWarning, match="pattern") as warned:
        tok = hfplug.Tokenizer.from_hf(reference)
    assert len(warned) == 1
    assert tok.backend == "tokenizers"
    assert tok.encode("aab 1234 ß") == reference.encode("aab 1234 ß").ids
