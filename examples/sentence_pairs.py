"""Tokenize sentence pairs, as for GLUE: once with `plug`, and once with `tokenize_fn`."""

import datasets
from transformers import AutoTokenizer

import hfplug

MODEL = "google-bert/bert-base-cased"
DATA = {
    "premise": ["The bridge closed for repairs in May.", "Nobody ordered the soup."],
    "hypothesis": ["The bridge needed work.", "The soup was popular."],
    "label": [0, 2],
}
OPTIONS = {"truncation": True, "padding": "max_length", "max_length": 20}


def prepare(tokenizer, ds):
    return ds.map(lambda b: tokenizer(b["premise"], b["hypothesis"], **OPTIONS), batched=True)


if __name__ == "__main__":
    tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(MODEL))
    ds = datasets.Dataset.from_dict(DATA)
    prepared = prepare(tokenizer, ds)
    for row in prepared:
        print(tokenizer.decode(row["input_ids"]), row["token_type_ids"], sep="\n")

    # The same columns, with no Python list in between.
    function = hfplug.tokenize_fn(tokenizer, "premise", text_pair="hypothesis", **OPTIONS)
    assert ds.map(function, batched=True)[:] == prepared[:]
