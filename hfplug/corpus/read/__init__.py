"""From whatever holds a corpus to batches of documents, read in a stream.

    corpus = open_corpus("data/*.jsonl", ReadOptions(column="body"))
    for parts in corpus.runs(32 << 20):  # picklable, so each run can be a worker's task
        for part in parts:
            for batch in part.read(core):
                core.count(batch.texts)

A `Corpus` is an ordered list of `Part`s. A `one_shot` corpus cannot be pickled or read twice.
`storage` gives a file's bytes, `formats` its records, and `part` makes batches of those.
Bad input raises `SourceError`, or with `skip_bad` is listed in `DocumentBatch.skipped`.
"""

from hfplug.corpus.read.batches import DocumentBatch
from hfplug.corpus.read.corpus import Corpus
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.opening import open_corpus
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.urls import public_url, redact_message, redact_url

__all__ = [
    "Corpus",
    "DocumentBatch",
    "Fault",
    "Part",
    "ReadOptions",
    "open_corpus",
    "public_url",
    "redact_message",
    "redact_url",
]
