"""Random pipelines against `tokenizers`. HFPLUG_TEST_PIPELINES=4200 gives over 200,000 cases."""

import json
import os
import random
import re

import pytest

import hfplug
from hfplug.arrays.flat import RowTemplate
from hfplug.errors import UnsupportedError
from tests.engine import checks
from tests.engine.random_pipelines import long_text, random_text, random_tokenizer

PIPELINES = int(os.environ.get("HFPLUG_TEST_PIPELINES", 150 if hfplug.COMPILED else 8))
TEXTS = 50


def unless_it_panics(function, argument):
    """`tokenizers` itself panics on a few overlapping matches, and on slow patterns."""
    try:
        return function(argument)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return None


@pytest.mark.parametrize("seed", range(PIPELINES))
def test_a_random_pipeline_gives_the_reference_ids(seed):
    rng = random.Random(seed)
    reference = None
    while reference is None:
        reference = unless_it_panics(random_tokenizer, rng)
    try:
        backend = checks.native(reference, buckets=rng.choice([1, 256, 1 << 14]))
    except UnsupportedError as error:
        assert re.search("normalize to nothing|too large|an assertion before", str(error))
        pytest.skip(str(error))
    texts = [random_text(rng) for _ in range(TEXTS)]
    # This crosses the engine's spans of 4 KB, or even its blocks of 64 KB.
    texts += [long_text(rng, 70_000 if hfplug.COMPILED and seed % 10 == 0 else 5000)]
    texts = [text for text in texts if unless_it_panics(reference.encode, text) is not None]

    expected = checks.assert_same_ids(backend, reference, texts)
    assert [checks.encode_in_parts(backend, text) for text in texts[:10]] == expected[:10]
    assert checks.encode(backend, texts, RowTemplate(limit=3)) == [ids[:3] for ids in expected]
    model = json.loads(reference.to_str())["model"]
    affixes = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if not (affixes and model.get("byte_fallback")):  # there, HF's offsets run past the text
        checks.assert_same_alignment(backend, reference, texts)
