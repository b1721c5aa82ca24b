"""Read one source to its end, with this hfplug or with an earlier release. For `reading`."""

import importlib
import json
import sys
import time

import pyarrow.dataset
import tokenizers
import xxhash

import hfplug.tokenizer
from hfplug.corpus.read import Part, open_corpus


def main() -> None:
    path, kind = sys.argv[1:]
    core = hfplug.tokenizer.core_of(tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, [])))
    read = getattr(Part, "read", None)  # where the second release has it
    read = read or importlib.import_module("hfplug.corpus.documents").read_documents
    source = path
    if kind == "polars":
        source = importlib.import_module("polars").scan_parquet(path)
    elif kind == "arrow":
        source = pyarrow.dataset.dataset(path)
    digest, start = xxhash.xxh3_64(), time.process_time()
    for part in open_corpus(source).parts:
        for batch in read(part, core):
            digest.update(batch.texts.data[batch.texts.bounds[0] : batch.texts.bounds[-1]])
    print(json.dumps([digest.hexdigest(), time.process_time() - start]))


if __name__ == "__main__":
    main()
