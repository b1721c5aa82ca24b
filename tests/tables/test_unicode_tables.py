import importlib.util
from pathlib import Path

import numpy as np
import pytest

import hfplug
from hfplug.tables.unicode import table
from tests.engine.checks import code_points


def members(edges, codes):
    return np.searchsorted(edges, codes, "right") % 2


@pytest.mark.skipif(not hfplug.COMPILED, reason="the data is the same in both builds")
def test_the_tables_are_those_of_the_installed_tokenizers():
    path = Path(__file__).parents[2] / "scripts" / "probe_unicode.py"
    spec = importlib.util.spec_from_file_location("probe_unicode", path)
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    codes = np.array(code_points())
    script.CHARS = list(map(chr, codes))
    script.EVERYTHING = "".join(script.CHARS)
    (sets_file, sets), (maps_file, maps) = script.probe().items()
    stale = [key for key in maps if maps[key] != table(maps_file, key)]
    for key, edges in sets.items():
        if not np.array_equal(members(edges, codes), members(table(sets_file, key), codes)):
            stale.append(key)
    assert not stale, "run scripts/probe_unicode.py"
