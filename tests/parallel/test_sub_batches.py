import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hfplug.arrays.flat import RowTemplate, Texts
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.operations import Align, Count, Encode
from hfplug.parallel.batch.sub_batches import TextSlicer
from tests import references
from tests.parallel.rig import alignment_as_lists, as_lists

WORDS = st.sampled_from(
    ["a", "the", "'s", " ", " ", "  ", "\n", "é", "語", "12", "!", "[SEP]", "<s>"]
)
DOCUMENTS = st.lists(st.lists(WORDS, max_size=40).map("".join), min_size=1, max_size=8)


def in_random_parts(operation, backend, texts, seed):
    rng, sub_batches = random.Random(seed), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(policy, "MOST_BYTES_PER_COST", 1000)
        slicer, joiner = operation.divide(backend, texts)
    while slicer:
        sub_batches.append(slicer.take(rng.randint(1, 60)))
    assert slicer.remaining == 0
    rng.shuffle(sub_batches)
    for sub_batch in sub_batches:
        joiner.add(sub_batch, operation.run(backend, sub_batch.items))
    return joiner.result()


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@given(DOCUMENTS, st.none() | st.integers(0, 9), st.booleans(), st.integers(0, 999))
def test_parts_of_any_size_in_any_order_join_to_the_whole(name, documents, limit, count, seed):
    whole = Texts.from_strings(["not part of the batch", *documents])
    operation = Count() if count else Encode(RowTemplate((1,), (2, 3), limit))
    backend = references.load(name)._core.backend
    rows = in_random_parts(operation, backend, Texts(whole.data, whole.bounds[1:]), seed)
    expected = references.reference_ids(name, documents, add_special_tokens=False)
    if count:
        assert np.diff(rows.bounds).tolist() == list(map(len, expected))
    else:
        assert as_lists(rows) == [[1, *row[:limit], 2, 3] for row in expected]


@pytest.mark.parametrize("name", ["bert", "t5"])
@given(DOCUMENTS, st.integers(0, 999))
def test_alignments_join_to_the_whole(name, documents, seed):
    backend, texts = references.load(name)._core.backend, Texts.from_strings(documents)
    joined = in_random_parts(Align(), backend, texts, seed)
    assert alignment_as_lists(joined) == alignment_as_lists(backend.align(texts))


def test_a_limited_document_is_whole_and_cheap(gpt2):
    texts = Texts.from_strings(["word " * 90, "hi"])
    slicer, _ = Encode(RowTemplate(limit=10)).divide(gpt2._core.backend, texts)
    assert slicer.remaining == 10 * policy.BYTES_PER_LIMITED_ID + 2
    sub_batch = slicer.take(5)
    assert (sub_batch.items.nbytes, sub_batch.items.unfinished) == (450, False)


def test_the_open_ends_of_a_batch_stay_open(gpt2):
    whole = Texts.from_strings(["one", "two", "six"])
    slicer = TextSlicer(gpt2._core.backend, Texts(whole.data, whole.bounds, True, True), None)
    parts = [slicer.take(3).items for _ in range(3)]
    assert [part.continued for part in parts] == [True, False, False]
    assert [part.unfinished for part in parts] == [False, False, True]


def test_a_run_of_empty_rows_is_bounded(gpt2):
    slicer = TextSlicer(gpt2._core.backend, Texts.from_strings([""] * 100_000), None)
    assert len(slicer.take(1000).items) == policy.MOST_SUB_BATCH_ROWS
