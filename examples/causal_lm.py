"""Prepare blocks for a causal language model, with `pack_fn` in place of `group_texts`."""

import datasets
from transformers import AutoTokenizer

import hfplug

TEXTS = [
    "The lighthouse keeper climbed the stairs at dusk.",
    "Ships passed far out, and none of them knew her name.",
    "In winter the sea took the path, so she stayed until spring.",
]
BLOCK_SIZE = 8


def prepare(tokenizer, ds):
    pack = hfplug.pack_fn(tokenizer, "text", block_size=BLOCK_SIZE, return_labels=True)
    return ds.map(pack, batched=True, remove_columns=ds.column_names)


if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    for block in prepare(tokenizer, datasets.Dataset.from_dict({"text": TEXTS})):
        print(repr(tokenizer.decode(block["input_ids"])))
