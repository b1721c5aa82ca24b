import gc
import pickle

import datasets
import pyarrow as pa
import pytest

import hfplug
from hfplug.integrations import split_stream
from tests.references import reference_ids

TEXTS = [f"row {number} " * 20 for number in range(40)]


def read(buffer):
    return pa.ipc.open_stream(buffer).read_all()


def test_its_rows_are_read_whole_or_not_at_all():
    table, sink = pa.table({"a": [[1], None, [2, 3]]}), pa.BufferOutputStream()
    pa.ipc.new_stream(sink, table.schema).write_table(table)
    rest = split_stream.SplitStream(sink, table.schema)
    rest.write_table(table[1:], 1)
    rest.close()
    buffer = sink.getvalue()
    assert split_stream.read_whole(read, buffer) == pa.concat_tables([table, table[1:]])
    del rest
    for reader in (read, lambda buffer: split_stream.read_whole(read, buffer)):
        with pytest.raises((pa.ArrowInvalid, OSError)):
            reader(buffer)


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_result_in_memory_stands_alone(gpt2, num_proc):
    ds = datasets.Dataset.from_dict({"text": TEXTS, "about": [{"n": n} for n in range(40)]})
    options = {"batched": True, "batch_size": 3, "writer_batch_size": 2, "num_proc": num_proc}
    mapped = ds.map(hfplug.tokenize_fn(gpt2, return_attention_mask=False), **options)
    assert mapped[:] == {**ds[:], "input_ids": reference_ids("gpt2", TEXTS)}
    assert pickle.loads(pickle.dumps(mapped))[:] == mapped[:]
    assert max(map(len, mapped.data["text"].chunks)) == 2
    assert mapped.data.table.get_total_buffer_size() < 2 * mapped.data.nbytes
    gc.collect()
    assert not split_stream._closed
