"""Train a tiny model from a stream, stop, and resume as if nothing had happened."""

import tempfile
from itertools import islice
from pathlib import Path

import datasets
import torch
import transformers

import hfplug

CONFIG = transformers.LlamaConfig(
    vocab_size=50257,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
)


def packed_stream():
    texts = [f"The clock struck {n}. " + "Tick tock. " * (n % 5) for n in range(500)]
    # For your own files: datasets.load_dataset(..., streaming=True)
    stream = datasets.Dataset.from_dict({"text": texts}).to_iterable_dataset(num_shards=4)
    tokenize = hfplug.tokenize_fn("openai-community/gpt2")
    return hfplug.pack(stream.with_format("arrow").map(tokenize, batched=True), 32)


def train(steps, checkpoint):
    """Go on from `checkpoint` if it exists, and save it at the end. Returns each step's loss."""
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(CONFIG)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    blocks = packed_stream()
    parts = {"model": model, "optimizer": optimizer, "blocks": blocks}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    losses = []
    loader = torch.utils.data.DataLoader(blocks, batch_size=2, collate_fn=hfplug.collator(model))
    for batch in islice(loader, steps):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(round(loss.item(), 3))
    torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        whole, stopped = Path(folder, "whole.pt"), Path(folder, "stopped.pt")
        print("in one run: ", train(6, whole))
        print("with a stop:", train(3, stopped) + train(3, stopped))
