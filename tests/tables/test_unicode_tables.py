import json
import lzma
import runpy
from pathlib import Path

import pytest

import hfplug
from hfplug import tables


@pytest.mark.skipif(not hfplug.COMPILED, reason="the data is the same in both builds")
def test_the_tables_are_those_of_the_installed_tokenizers():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "probe_unicode.py"))
    for name, probed in script["probe"]().items():
        stored = json.loads(lzma.decompress(Path(tables.__file__).with_name(name).read_bytes()))
        stale = [key for key in probed.keys() | stored.keys() if probed.get(key) != stored.get(key)]
        assert not stale, "run scripts/probe_unicode.py"
