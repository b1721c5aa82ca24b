"""Tokenize Python's own library with GPT-2, through transformers and through hfplug."""

import argparse
import sysconfig
import time
from pathlib import Path

import datasets
from transformers import AutoTokenizer

import hfplug

MODEL = "openai-community/gpt2"


def library_modules(nbytes):
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if nbytes > 0 and path.parent.name not in ("site-packages", "test"):
            text = path.read_text("utf-8", errors="replace")
            nbytes -= len(text)
            yield text


def timed_map(dataset, function):
    start = time.perf_counter()
    result = dataset.map(function, batched=True, remove_columns=["text"])
    return result, time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--megabytes", type=float, default=10, help="the most text to read")
wanted = parser.parse_args().megabytes

dataset = datasets.Dataset.from_dict({"text": list(library_modules(wanted * 1e6))})
megabytes = dataset.data.nbytes / 1e6
tokenizer = AutoTokenizer.from_pretrained(MODEL)
tok = hfplug.Tokenizer.from_pretrained(MODEL)

expected, slow = timed_map(dataset, lambda batch: tokenizer(batch["text"], verbose=False))
actual, fast = timed_map(dataset, hfplug.tokenize_fn(tok, "text"))

if not actual.data.table.equals(expected.data.table):
    raise SystemExit(f"The results differ.\n{hfplug.verify(tok, dataset['text'])}")

engine = "compiled" if hfplug.COMPILED else "uncompiled"
print(f"{len(dataset):,} documents, {megabytes:.1f} MB: the ids are identical")
print(f"transformers {megabytes / slow:8.1f} MB/s")
print(f"hfplug       {megabytes / fast:8.1f} MB/s  ({tok.backend} backend, {engine})")
print(f"ratio        {slow / fast:8.1f}x")
