"""Each release's pickles open, and do what they did in that release."""

import io
import json
import pickle
import shutil
from importlib.metadata import version

import pytest

import hfplug
from hfplug.migrations.pickles import restore_function
from hfplug.verification.comparison import AutoComparison, Verification
from hfplug.verification.mismatch import Mismatch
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
    if library := {"datatrove": "datatrove", "packed_stream": "torch"}.get(name):
        pytest.importorskip(library)
    if name in NEEDS and not version(NEEDS[name][0]).startswith(NEEDS[name][1]):
        pytest.skip(f"made with another major release of {NEEDS[name][0]}")
    expected = json.loads(path.with_name("observed.json").read_bytes())[name]
    value = pickle.loads(path.read_bytes())
    assert pickled.observe(name, value) == expected
    assert pickled.observe(name, pickle.loads(pickle.dumps(value))) == expected


def test_an_old_function_with_no_length_to_go_by_still_cuts_nothing(ids):
    bare = hfplug.Tokenizer.from_file(cases.V1 / "tokenizer" / "tokenizer.json")
    arguments = {"truncation": True, "padding": "max_length", "max_length": None}
    assert (
        pickled.mapped(restore_function("tokenize_fn", bare, arguments, None))["input_ids"] == ids
    )


def test_new_pickles_name_one_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cases.V1 / "tokenizer", "tokenizer")
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}:{name}")
            return super().find_class(module, name)

    failed = Verification(1, 2, "native", [Mismatch(0, 1, "a", [2], [3])], "x", AutoComparison(1))
    assert pickle.loads(pickle.dumps(failed)) == failed
    for value in (failed, *pickled.make_all().values()):
        Recorder(io.BytesIO(pickle.dumps(value))).load()
    assert {name for name in named if name.startswith("hfplug")} == {"hfplug.pickling:restore"}
