"""Each release's pickles open, and do what they did in that release."""

import json
import pickle
from importlib.metadata import version

import pytest

from tests.compat import cases, pickled

STORED = sorted(cases.V1.parent.glob("v[2-9]/pickles/*.pickle"))
# These hold objects of another library, whose older releases cannot load them.
NEEDS = {
    "plugged": ("transformers", "5."),
    "patched": ("transformers", "5."),
    "packed_stream": ("datasets", "5."),
}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_stored_pickle(path):
    name = path.stem
    if name == "datatrove":
        pytest.importorskip("datatrove")
    if name in NEEDS and not version(NEEDS[name][0]).startswith(NEEDS[name][1]):
        pytest.skip(f"made with another major release of {NEEDS[name][0]}")
    expected = json.loads(path.with_name("observed.json").read_bytes())[name]
    value = pickle.loads(path.read_bytes())
    assert pickled.observe(name, value) == expected
    assert pickled.observe(name, pickle.loads(pickle.dumps(value))) == expected
