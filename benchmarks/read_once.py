"""Read one source to its end, with this hfplug or with release 0.1.0. For `reading`."""

import importlib.util
import json
import sys
import time

import pyarrow.dataset
import tokenizers
import xxhash

import hfplug.tokenizer


def main() -> None:
    path, kind = sys.argv[1:]
    if importlib.util.find_spec("hfplug.corpus.sources"):
        from hfplug.corpus.sources import open_corpus

        def read(part):
            return part.batches()
    else:
        from hfplug.corpus.read import open_corpus

        model = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
        core = hfplug.tokenizer.core_of(model)

        def read(part):
            return part.read(core)

    source = path
    if kind == "polars":
        source = importlib.import_module("polars").scan_parquet(path)
    elif kind == "arrow":
        source = pyarrow.dataset.dataset(path)
    digest, start = xxhash.xxh3_64(), time.process_time()
    for part in open_corpus(source).parts:
        for batch in read(part):
            digest.update(batch.texts.data[batch.texts.bounds[0] : batch.texts.bounds[-1]])
    print(json.dumps([digest.hexdigest(), time.process_time() - start]))


if __name__ == "__main__":
    main()
