"""Regular expressions: what is covered splits as Oniguruma does, and the rest is refused."""

import random

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

import hfplug
from hfplug.errors import FallbackWarning, UnsupportedError
from tests.engine import checks
from tests.engine.random_pipelines import PATTERNS, RARE, random_regex, random_text

OUTSIDE = [
    *(r"\d{1,3}(?=(?:\d{3})*\b)", r"(a)\1", r"(?>a+)b", r"(?:ab)++", r"a*", r"(?m:.)", r"\Xa"),
    *(r"[[:alpha:]]", r"\p{Runic}", r"(?i:ss)", r"(?i:é)", r"(?i:[^a])", r"a(?i)b", r"\h", "[]a]"),
    *(r"(?:a*)+b", r"[a-c-e]", r"(?<name>a)", r"[ab]*a[ab]{20}", r"(?i:s(?:t))", r"a{"),
]


def splitting_at(pattern):
    """Each piece is one token, spelled as it was found, so offsets and words show the split."""
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0)], 0, False))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "isolated")
    return tokenizer


def assert_splits_alike(pattern, rng):
    reference = splitting_at(pattern)
    backend = checks.native(reference)
    texts = [random_text(rng) for _ in range(40)] + ["".join(RARE)]
    checks.assert_same_alignment(backend, reference, texts)
    checks.assert_same_ids(backend, reference, texts)


@pytest.mark.parametrize("pattern", [*PATTERNS, r"(?i)'s|k+", r"[\w]+", r"\p{^Letter}+?\x{61}"])
def test_patterns_like_those_of_real_models(pattern):
    assert_splits_alike(pattern, random.Random(0))


@pytest.mark.parametrize("seed", range(60 if hfplug.COMPILED else 10))
def test_random_patterns(seed):
    rng = random.Random(seed)
    assert_splits_alike(random_regex(rng), rng)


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
