"""`datasets` is spared its look at a first batch's values only when they are plain."""

import datasets
import pytest
from datasets import Dataset

import hfplug
from tests import references


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="it refuses mixed types")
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
