"""Tokenize Python's own library twice: into shuffled blocks, and into named documents."""

import sysconfig
import tempfile
from pathlib import Path

import datasets

import hfplug

MODEL = "openai-community/gpt2"

modules = sorted(Path(sysconfig.get_path("stdlib")).glob("????.py"))
corpus = datasets.Dataset.from_list(
    [{"name": path.name, "text": path.read_text("utf-8")} for path in modules]
)

with tempfile.TemporaryDirectory() as folder:
    options = {"block_size": 1024, "shuffle": True, "seed": 7, "validation": 0.2}
    output = hfplug.tokenize(corpus, MODEL, f"{folder}/blocks", **options)
    print(f"{output.blocks} blocks from {output.documents} documents, {output.dropped} ids dropped")
    print(datasets.load_dataset(f"{folder}/blocks", cache_dir=f"{folder}/cache"))

    hfplug.tokenize(corpus, MODEL, f"{folder}/documents", keep=["name"])
    first = datasets.load_dataset(f"{folder}/documents", cache_dir=f"{folder}/cache")["train"][0]
    print(first["name"], first["input_ids"][:8])
