"""From whatever holds a corpus to its checked records, read in a stream.

    source -> open_corpus -> Part -> Format.read -> Batch -> select -> Records

`storage` gives a file's bytes. Each of the `formats` is a `split`, which cuts a part into ranges,
and a `read`, which gives a range's batches. `select` takes the wanted columns from those and checks
them. What cannot be read is a `Fault` among the records. No tokenizer is known here:
`corpus.documents` makes texts to encode of the records.
"""

from hfplug.corpus.read.corpus import Corpus
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.opening import open_corpus
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.urls import redact_message, redact_url

__all__ = ["Corpus", "Fault", "Part", "ReadOptions", "open_corpus", "redact_message", "redact_url"]
