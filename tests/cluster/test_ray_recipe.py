"""The recipe for Ray Data runs as it stands in the docs. tests/test_examples.py runs the others."""

import re
from pathlib import Path

import ray

from hfplug.parallel.ray_internals import private_nodes

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"


def test_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```py\w*\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)
    assert "ray.data" in blocks[-1]
    with private_nodes():
        ray.init("local", num_cpus=2, include_dashboard=False)
        try:
            exec(blocks[0] + blocks[-1], {})
        finally:
            ray.shutdown()
