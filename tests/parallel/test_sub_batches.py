import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hfplug.arrays.flat import RowTemplate, Texts
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.sub_batches import Joiner, Slicer, work_on
from tests import references
from tests.parallel.rig import as_lists

WORDS = st.sampled_from(
    ["a", "the", "'s", " ", " ", "  ", "\n", "é", "語", "12", "!", "[SEP]", "<s>"]
)
DOCUMENTS = st.lists(st.lists(WORDS, max_size=40).map("".join), min_size=1, max_size=8)


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@given(DOCUMENTS, st.none() | st.integers(0, 9), st.booleans(), st.integers(0, 999))
def test_sub_batches_of_any_size_in_any_order_join_to_the_whole(
    name, documents, limit, count, seed
):
    backend, rng = references.load(name)._core.backend, random.Random(seed)
    whole = Texts.from_strings(["not part of the batch", *documents])
    texts = Texts(whole.data, whole.bounds[1:])
    row_template = None if count else RowTemplate((1,), (2, 3), limit)
    slicer = Slicer(backend, texts, row_template and limit)
    joiner, sub_batches = Joiner(len(texts), slicer.remaining), []
    while slicer:
        sub_batches.append(slicer.take(rng.randint(1, 60)))
    rng.shuffle(sub_batches)
    for sub_batch in sub_batches:
        joiner.add(sub_batch, work_on(backend, sub_batch.texts, row_template))

    expected = references.reference_ids(name, documents, add_special_tokens=False)
    assert slicer.remaining == 0
    if count:
        assert np.diff(joiner.result().bounds).tolist() == list(map(len, expected))
    else:
        assert as_lists(joiner.result()) == [[1, *row[:limit], 2, 3] for row in expected]


def test_a_limited_document_is_whole_and_cheap(gpt2):
    slicer = Slicer(gpt2._core.backend, Texts.from_strings(["word " * 1000, "hi"]), limit=10)
    assert slicer.remaining == 10 * policy.BYTES_PER_LIMITED_ID + 2
    sub_batch = slicer.take(5)
    assert (sub_batch.texts.nbytes, sub_batch.texts.unfinished) == (5000, False)


def test_the_open_ends_of_a_batch_stay_open(gpt2):
    whole = Texts.from_strings(["one", "two", "six"])
    slicer = Slicer(gpt2._core.backend, Texts(whole.data, whole.bounds, True, True), None)
    parts = [slicer.take(3).texts for _ in range(3)]
    assert [part.continued for part in parts] == [True, False, False]
    assert [part.unfinished for part in parts] == [False, False, True]


def test_a_run_of_empty_rows_is_bounded(gpt2):
    slicer = Slicer(gpt2._core.backend, Texts.from_strings([""] * 100_000), None)
    assert len(slicer.take(1000).texts) == policy.MOST_SUB_BATCH_ROWS
