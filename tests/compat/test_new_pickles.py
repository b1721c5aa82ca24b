"""A pickle names only what is public, or kept in its place for good."""

import io
import pickle

import pytest

import hfplug
from tests.integrations.transformers.test_lifecycle import tiny

STABLE = {"hfplug.pickling:restore", "hfplug.integrations.datasets.map_function:_restore"}
CUT = {"truncation": True, "max_length": 4, "padding": True, "pad_token": "!"}
MAKERS = {
    "tokenizer": lambda tok: tok,
    "greedy": lambda tok: tok.greedy(),
    "tokenize_fn": lambda tok: hfplug.tokenize_fn(tok, text_target="other", **CUT),
    "count_fn": hfplug.count_fn,
    "pack_fn": hfplug.pack_fn,
    "plugged": lambda tok: hfplug.plug(tiny()),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_the_names_in_a_pickle(gpt2, kind):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}:{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(MAKERS[kind](gpt2)))).load()
    assert set() < {name for name in names if name.startswith("hfplug")} <= STABLE
