"""Move labels from words to tokens, for named-entity recognition."""

import datasets
from transformers import AutoTokenizer

import hfplug

MODEL = "google-bert/bert-base-cased"
DATA = {
    "words": [["Zoë", "flew", "to", "Reykjavík", "."], ["Rain", "fell", "on", "Tegucigalpa"]],
    "tags": [[1, 0, 0, 2, 0], [0, 0, 0, 2]],
}
IGNORED = -100


def prepare(tokenizer, ds):
    def label_first_tokens(batch):
        result = tokenizer(batch["words"], is_split_into_words=True, truncation=True)
        result["labels"] = []
        for row, tags in enumerate(batch["tags"]):
            words = result.word_ids(row)
            steps = zip([None, *words], words, strict=False)
            result["labels"].append(
                [IGNORED if word in (None, before) else tags[word] for before, word in steps]
            )
        return result

    return ds.map(label_first_tokens, batched=True)


if __name__ == "__main__":
    tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(MODEL))
    for row in prepare(tokenizer, datasets.Dataset.from_dict(DATA)):
        tokens = tokenizer.convert_ids_to_tokens(row["input_ids"])
        print(list(zip(tokens, row["labels"], strict=True)))
