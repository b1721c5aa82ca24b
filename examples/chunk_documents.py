"""Split documents into overlapping chunks that an embedding model can take."""

import datasets

import hfplug

story = (
    "The ferry left at dawn. Nobody waved.\n\nBy noon the coast was gone, and the wind rose. " * 3
)
documents = datasets.Dataset.from_dict({"title": ["Crossing"], "text": [story]})

split = hfplug.chunk_fn("google-bert/bert-base-uncased", "text", max_tokens=32, overlap=4)
for chunk in documents.map(split, batched=True):
    print(f"{chunk['title']} {chunk['start']}-{chunk['end']}, {chunk['n_tokens']} tokens:")
    print(f"  {chunk['text']!r}")
