import runpy
from pathlib import Path

import pytest

import hfplug
from hfplug.tables.unicode import table


@pytest.mark.skipif(not hfplug.COMPILED, reason="the data is the same in both builds")
def test_the_tables_are_those_of_the_installed_tokenizers():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "probe_unicode.py"))
    for name, probed in script["probe"]().items():
        stale = [key for key in probed if probed[key] != table(name, key)]
        assert not stale, "run scripts/probe_unicode.py"
