"""Compiled code must free what interpreted code passes to it. See `Boxed` in the engine."""

import gc
import tracemalloc

import numpy as np
import pytest
from tokenizers import Tokenizer, models

import hfplug
from hfplug.arrays.flat import Texts
from hfplug.engine.ints import LARGE
from hfplug.spec.source import Source
from tests import references
from tests.engine import checks

pytestmark = pytest.mark.skipif(not hfplug.COMPILED, reason="only mypyc's wrappers can leak")
TEXTS = ["one short row after another"] * 2000
CODES = np.random.default_rng(0).integers(0, 4, (3000, 3))


def plugged_call(**options):
    tokenizer = hfplug.plug(references.auto_tokenizer("bert"))
    return lambda: tokenizer(TEXTS, TEXTS, padding=True, **options)


def set_codec():
    model = hfplug.train_set_bpe(CODES, [4, 4, 4], 20)
    return model.decode(model.encode(CODES))


JOBS = {
    "encode": lambda: lambda: references.load("bert").encode_batch(TEXTS),
    "load": lambda: lambda: checks.native(Source(references.tokenizer_path("bert").read_bytes())),
    "lists": plugged_call,
    "offsets": lambda: plugged_call(return_offsets_mapping=True),
    "train": lambda: lambda: hfplug.train_bpe([f"w{n}x" for n in range(3000)], 300),
    "sets": lambda: set_codec,
}


@pytest.mark.parametrize("name", JOBS)
def test_repeating_a_job_keeps_no_memory(name):
    job = JOBS[name]()
    held = []
    job()
    tracemalloc.start()
    try:
        for _ in range(4):
            job()
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert min(np.diff(held)) < 4000


def test_a_huge_unknown_run_is_not_kept():
    reference = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1.0)], 0, False))
    backend, texts = checks.native(reference), Texts.from_strings(["?" * 2 * LARGE])
    checks.assert_same_alignment(backend, reference, ["a?"])
    tracemalloc.start()
    try:
        backend.align(texts)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < LARGE
