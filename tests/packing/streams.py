"""Streams to pack, and the states that a release saves for them.

PYTHONPATH=RELEASE python streams.py > states/VERSION-datasets-MAJOR.json
"""

import hashlib
import json
from itertools import islice

import datasets
import pyarrow as pa

import hfplug
from hfplug.packing import buffered

ROWS = 3000
# Small buffers, and so several of them. The size ends them, as it does with long documents.
SMALL_BUFFERS = {"BUFFER_ROWS": 1000, "BUFFER_BYTES": 25_000}


def with_ids(batch):
    """Row n holds the ids from 10 * n on, so no id occurs twice."""
    numbers = batch["number"].to_pylist() if isinstance(batch, pa.Table) else batch["number"]
    ids = [list(range(10 * n, 10 * n + 1 + n * n % 9)) for n in numbers]
    if isinstance(batch, pa.Table):
        return batch.append_column("input_ids", pa.array(ids, pa.list_(pa.int32())))
    return {"input_ids": ids}


def source(kind, rows=ROWS, shards=4, function=with_ids, before=lambda stream: stream):
    numbers = datasets.Dataset.from_dict({"number": range(rows)})
    if kind == "typed":
        table = with_ids(numbers.data.table)
        return before(datasets.Dataset(table).to_iterable_dataset(shards))
    stream = before(numbers.to_iterable_dataset(shards))
    stream = stream.with_format("arrow") if kind == "arrow" else stream
    return stream.map(function, batched=True, batch_size=300)


# `datasets` makes other steps of these, with other states, when a stream knows its features.
LATER_STEPS = {
    None: lambda stream: stream,
    "filter": lambda stream: stream.filter(lambda block: block["input_ids"][0] % 7 > 0),
    "select": lambda stream: stream.select_columns("input_ids"),
    "remove": lambda stream: stream.remove_columns("seq_lengths"),
    "interleave": lambda stream: datasets.interleave_datasets([stream, stream.take(90)]),
}
if not datasets.__version__.startswith("3."):  # there, even this buffer loses a row on a resume
    LATER_STEPS["shuffle"] = lambda stream: stream.shuffle(seed=0, buffer_size=1)


def packed(kind, form, epoch, later=None):
    stream = LATER_STEPS[later](hfplug.pack(source(kind), 64, progress=False))
    stream = stream.with_format(form) if form else stream
    stream.set_epoch(epoch)
    return stream


def digest(blocks):
    ids = [list(map(int, block["input_ids"])) for block in blocks]
    return [len(ids), hashlib.sha256(json.dumps(ids).encode()).hexdigest()[:16]]


if __name__ == "__main__":
    vars(buffered).update(SMALL_BUFFERS)
    cases = []
    for case in [
        ("typed", None, 0),
        ("typed", "numpy", 1),
        ("arrow", None, 2),
        ("lists", "numpy", 0),
        *[("typed", None, 0, later) for later in LATER_STEPS if later],
    ]:
        stream = packed(*case)
        blocks = iter(stream)
        list(islice(blocks, 130 if len(case) == 3 else 70))
        cases.append({"case": case, "state": stream.state_dict(), "rest": digest(blocks)})
    print("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]")
