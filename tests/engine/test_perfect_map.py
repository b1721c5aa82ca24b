"""A perfect map answers as a dict does."""

from hypothesis import given
from hypothesis import strategies as st

from hfplug.arrays.vecs import to_vec
from hfplug.engine.lookup.pair_map import ABSENT, KEY_LIMIT, VALUE_MASK
from hfplug.engine.lookup.perfect_map import PerfectMap, build_perfect_map

HALVES = st.integers(0, 9) | st.integers(0, KEY_LIMIT - 1)
PAIRS = st.tuples(HALVES, HALVES)


@given(st.lists(st.tuples(PAIRS, st.integers(0, VALUE_MASK - 1))), st.lists(PAIRS))
def test_it_finds_its_pairs_and_no_others(items, others):
    lefts, rights = ([pair[side] for pair, _ in items] for side in (0, 1))
    values = [value for _, value in items]
    found = PerfectMap(build_perfect_map(to_vec(lefts), to_vec(rights), to_vec(values)))
    expected = dict(items)
    for pair in [*expected, *others, (0, 0)]:
        assert found.get(*pair) == expected.get(pair, ABSENT)
