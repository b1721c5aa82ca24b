"""From a dataset or a stream into torch's loaders."""

import runpy
from itertools import islice
from pathlib import Path

import datasets
import pytest
import torch
from datasets.distributed import split_dataset_by_node
from torchdata.stateful_dataloader import StatefulDataLoader

import hfplug
from hfplug.packing import buffered
from tests.packing import streams
from tests.references import reference_ids

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXTS = [f"Line {n}, " * (n % 7) for n in range(60)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_tensor_is_made_for_each_block_and_not_for_each_id(gpt2, monkeypatch, workers):
    stream = datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset(num_shards=2)
    blocks = stream.map(hfplug.pack_fn(gpt2, block_size=32), batched=True, remove_columns=["text"])
    make = torch.tensor

    def from_an_array(values, **options):
        assert values.shape == (32,)
        return make(values, **options)

    loader = torch.utils.data.DataLoader(blocks.with_format("torch"), 8, num_workers=workers)
    monkeypatch.setattr(torch, "tensor", from_an_array)
    batches = list(loader)
    assert {values.dtype for batch in batches for values in batch.values()} == {torch.int64}
    ids = torch.cat([batch["input_ids"][batch["attention_mask"] == 1] for batch in batches])
    expected = [id for row in reference_ids("gpt2", TEXTS) for id in [*row, 50256]]
    assert sorted(ids.tolist()) == sorted(expected) and (workers or ids.tolist() == expected)


@pytest.mark.parametrize(("kind", "form", "epoch"), [("arrow", "torch", 1), ("lists", None, 0)])
def test_three_resumes_with_workers_and_nodes(monkeypatch, kind, form, epoch):
    for name, value in streams.SMALL_BUFFERS.items():
        monkeypatch.setattr(buffered, name, value // 4)

    def loader(rank):
        packed = hfplug.pack(streams.source(kind), 64, progress=False)
        stream = split_dataset_by_node(packed, rank, 2).with_format(form)
        stream.set_epoch(epoch)
        return StatefulDataLoader(stream, 2, num_workers=2, collate_fn=ids_of)

    shares = [list(loader(rank)) for rank in range(2)]
    everything = streams.with_ids({"number": range(streams.ROWS)})["input_ids"]
    assert sorted(sum(shares[0] + shares[1], [])) == sum(everything, [])
    batches, state = [], None
    for stop in (9, 2, 17, None):  # `datasets` has a worker's state only after its first batch
        run = loader(1)
        if state:
            run.load_state_dict(state)
        batches += islice(run, stop)
        state = run.state_dict()
    assert batches == shares[1]


def ids_of(blocks):
    return [int(id) for block in blocks for id in block["input_ids"]]


def test_the_example_resumes_with_the_same_losses(tmp_path):
    train = runpy.run_path(str(EXAMPLES / "train_from_stream.py"))["train"]
    losses = train(4, tmp_path / "whole.pt")
    assert train(2, tmp_path / "stopped.pt") + train(2, tmp_path / "stopped.pt") == losses
    assert losses[-1] < losses[0]


def test_the_example_of_packed_rows(capsys):
    runpy.run_path(str(EXAMPLES / "pack_rows.py"))
    assert "loss 10." in capsys.readouterr().out  # about the log of the vocabulary's size
