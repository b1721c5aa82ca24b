"""A model learns the same from packed rows as from the rows themselves."""

from copy import deepcopy

import datasets
import pytest
import torch
import transformers
import trl
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

import hfplug
from tests import references


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=50, num_hidden_layers=2, initializer_range=0.5, use_cache=False, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def rows():
    torch.manual_seed(1)
    ids = [torch.randint(50, (length,)).tolist() for length in (9, 4, 16, 3, 7, 5, 6, 3)]
    labels = [[-100] * (index % 3) + row[index % 3 :] for index, row in enumerate(ids)]
    return datasets.Dataset.from_dict({"input_ids": ids, "labels": labels})


@torch.no_grad()
def summed_loss(model, batches):
    return sum(model(**batch, num_items_in_batch=1).loss.item() for batch in batches)


def tensors(dataset, names):
    return [{name: torch.tensor([row[name]]) for name in names} for row in dataset]


def test_the_loss_with_position_ids(model, rows):
    unpacked = summed_loss(model, tensors(rows, ["input_ids", "labels"]))
    packed = hfplug.pack(rows, 16, return_position_ids=True)
    batches = tensors(packed, ["input_ids", "labels", "position_ids"])
    for batch in batches:
        batch["labels"][batch["position_ids"] == 0] = -100
    assert len(batches) < len(rows)
    assert summed_loss(model, batches) == pytest.approx(unpacked, rel=1e-5)
    for batch in batches:
        del batch["position_ids"]
    assert summed_loss(model, batches) != pytest.approx(unpacked, rel=1e-3)


def test_the_loss_through_trls_collator(model, rows):
    batch = DataCollatorForLanguageModeling(0, padding_free=True)(list(hfplug.pack(rows, 16)))
    unpacked = summed_loss(model, tensors(rows, ["input_ids", "labels"]))
    assert summed_loss(model, [batch]) == pytest.approx(unpacked, rel=1e-5)


def test_the_loss_in_trls_trainer(model, rows, tmp_path):
    settings = trl.SFTConfig(tmp_path, max_length=None, use_cpu=True, bf16=False, report_to=[])
    tokenizer = transformers.AutoTokenizer.from_pretrained(references.HUB["gpt2"], pad_token="!")
    packed = hfplug.pack(rows, 16)
    trainer = trl.SFTTrainer(deepcopy(model), settings, None, packed, processing_class=tokenizer)
    (batch,) = trainer.get_train_dataloader()
    unpacked = summed_loss(model, tensors(rows, ["input_ids", "labels"]))
    assert summed_loss(model, [batch]) == pytest.approx(unpacked, rel=1e-5)
