"""`datasets` is spared its look at a first batch's values only when they are plain."""

import datasets
import pytest
from datasets import Dataset

import hfplug
from tests import references

pytestmark = pytest.mark.skipif(not hasattr(datasets, "Json"), reason="it refuses mixed types")


def test_a_column_of_json_is_written_row_by_row():
    features = datasets.Features(input_ids=datasets.Json())

    def mapped(tokenizer):
        return Dataset.from_dict({"text": ["one two", "three"]}).map(
            lambda batch: tokenizer(batch["text"], return_attention_mask=False),
            batched=True,
            batch_size=1,
            remove_columns="text",
            features=features,
        )[:]

    original = references.auto_tokenizer("gpt2")
    assert mapped(hfplug.plug(original)) == mapped(original)


def test_rows_that_a_user_filled_with_other_things_are_still_seen():
    original = references.auto_tokenizer("gpt2")

    def mapped(tokenizer):
        def tokenize(batch):
            result = tokenizer(batch["text"])
            result["attention_mask"][0][0] = {"mixed": "types"}
            result["odd"] = result.pop("attention_mask")
            return result

        return Dataset.from_dict({"text": ["one two", "three"]}).map(tokenize, batched=True)

    ours, theirs = mapped(hfplug.plug(original)), mapped(original)
    assert ours.features == theirs.features
    assert ours.to_dict() == theirs.to_dict()
