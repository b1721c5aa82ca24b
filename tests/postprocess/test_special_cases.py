"""The engine's row template and the short sample give what the general layout gives."""

from hypothesis import given
from hypothesis import strategies as st

from hfplug.inputs import as_texts
from hfplug.postprocess.batch import EncodedBatch, encode_batch, encode_short
from hfplug.postprocess.lists import to_lists
from hfplug.postprocess.options import Options, Padding, Truncation, choose_columns
from hfplug.postprocess.row_spec import row_spec_of
from hfplug.postprocess.sequences import Sequences
from hfplug.tokenizer import core_of
from tests.integrations.transformers.comparing import texts

flags, sides, never = st.booleans(), st.sampled_from(["left", "right"]), st.just(False)
truncations = st.builds(Truncation, st.integers(0, 12), st.just("longest_first"), st.just(0), sides)
lengths = st.none() | st.integers(1, 12)
paddings = st.builds(Padding, lengths, lengths, sides, st.just(0), st.just("[PAD]"), st.just(1))
columns = st.builds(choose_columns, flags, flags, flags, never, flags, never)
options = st.builds(Options, flags, st.none() | truncations, st.none() | paddings, columns)


def general(core, spec, columns_of_texts):
    bare = [core.encode(as_texts(column)) for column in columns_of_texts]
    return to_lists(EncodedBatch(spec, bare), spec.options.columns)


@given(st.lists(texts, min_size=1, max_size=4), options)
def test_a_batch(bert, batch, options):
    core = core_of(bert)
    spec = row_spec_of(core, options)
    chosen = encode_batch(core, spec, [Sequences(as_texts(batch))])
    assert to_lists(chosen, options.columns) == general(core, spec, [batch])


@given(st.lists(texts, min_size=1, max_size=2), options)
def test_a_short_text_or_pair(bert, sample, options):
    core = core_of(bert)
    spec = row_spec_of(core, options, paired=len(sample) == 2)
    rows = general(core, spec, [[text] for text in sample])
    expected = {name: row if name == "length" else row[0] for name, row in rows.items()}
    assert encode_short(core, spec, sample) == expected
