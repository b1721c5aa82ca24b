"""A model learns the same from packed rows as from the rows themselves."""

import pickle
from copy import deepcopy

import datasets
import pytest
import torch
import transformers
import trl

import hfplug
from tests import references

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.5}
ONE_STEP = {"max_steps": 1, "per_device_train_batch_size": 8, "use_cpu": True, "bf16": False}
ONE_STEP |= {"report_to": [], "save_strategy": "no", "disable_tqdm": True}


def tiny(kind, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **settings)
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.fixture
def model():
    return tiny("llama")


@pytest.fixture(scope="module")
def rows():
    torch.manual_seed(1)
    ids = [torch.randint(50, (length,)).tolist() for length in (9, 4, 16, 3, 7, 5, 6, 3)]
    labels = [[-100] * (index % 3) + row[index % 3 :] for index, row in enumerate(ids)]
    return datasets.Dataset.from_dict({"input_ids": ids, "labels": labels})


@torch.no_grad()
def unpacked_loss(model, rows):
    """The mean over all the labels, from one row at a time."""
    losses = []
    for row in rows:
        logits = model.eval()(torch.tensor([row["input_ids"]])).logits[0, :-1]
        labels = torch.tensor(row.get("labels", row["input_ids"])[1:])
        losses.append(-logits.log_softmax(-1)[labels != -100, labels[labels != -100]])
    return pytest.approx(torch.cat(losses).mean().item(), rel=1e-5)


@pytest.mark.parametrize("source", ["dataset", "stream", "no labels"])
def test_the_loss_in_trainer(model, rows, tmp_path, source):
    rows = rows.remove_columns("labels") if source == "no labels" else rows
    expected = unpacked_loss(model, rows)
    packed = hfplug.pack(rows.to_iterable_dataset() if source == "stream" else rows, 16)
    settings = transformers.TrainingArguments(tmp_path, **ONE_STEP)
    trainer = transformers.Trainer(model, settings, hfplug.collator(model), packed)
    assert trainer.train().training_loss == expected


def test_the_loss_in_trls_trainer(model, rows, tmp_path):
    expected = unpacked_loss(model, rows)
    is_older = trl.__version__.startswith("0.")
    settings = trl.SFTConfig(tmp_path, max_length=None, padding_free=is_older, **ONE_STEP)
    tokenizer = transformers.AutoTokenizer.from_pretrained(references.HUB["gpt2"], pad_token="!")
    packed = hfplug.pack(rows, 16)
    trainer = trl.SFTTrainer(model, settings, None, packed, processing_class=tokenizer)
    assert trainer.train().training_loss == expected


@pytest.mark.parametrize("form", [None, "numpy", "torch", "arrow"])
@pytest.mark.parametrize("return_position_ids", [True, False])
def test_the_loss_through_a_data_loader(rows, form, return_position_ids):
    model = tiny("gpt2")  # it has dropout, and learned positions
    collate = pickle.loads(pickle.dumps(hfplug.collator(model)))
    assert model.training and all(weight.grad is None for weight in model.parameters())
    packed = hfplug.pack(rows.to_iterable_dataset(), 16, return_position_ids=return_position_ids)
    (batch,) = torch.utils.data.DataLoader(packed.with_format(form), 8, collate_fn=collate)
    assert batch["input_ids"].shape == (4, 16)
    assert model.eval()(**batch).loss.item() == unpacked_loss(model, rows)


def test_padding_and_masks_of_plain_rows_are_not_trained(model):
    left = {"input_ids": [0, 0, 5, 6, 7], "attention_mask": [0, 0, 1, 1, 1]}
    right = {"input_ids": [8, 9, 4, 0], "attention_mask": [1, 1, 1, 0]}
    batch = hfplug.collator(model)([left, right | {"completion_mask": [0, 0, 1, 1]}])
    assert batch["labels"].tolist() == [[-100, 6, 7], [-100, -100, 4]]
    assert batch["position_ids"].tolist() == [[0, 1, 2]] * 2


def test_flash_attention_gets_what_transformers_gives_it(model, rows, tmp_path):
    flash = deepcopy(model)
    flash.config._attn_implementation = "flash_attention_2"
    collate = hfplug.collator(flash)
    assert flash.config._attn_implementation == "flash_attention_2"
    flatten = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    # From a stream, the batch passes through accelerate's dispatcher.
    packed = hfplug.pack(rows.to_iterable_dataset(), 64, "concatenate")
    settings = transformers.TrainingArguments(tmp_path, **ONE_STEP)
    (batch,) = transformers.Trainer(model, settings, collate, packed).get_train_dataloader()
    for name, expected in flatten(list(rows)).items():
        torch.testing.assert_close(batch[name], expected)
    assert model(**batch).loss.item() == unpacked_loss(model, rows)


def test_a_hybrid_model_gets_one_row_and_its_bounds(rows):
    mamba = {"mamba_n_heads": 2, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 4}
    model = tiny("bamba", attn_layer_indices=[1], **mamba)
    batch = hfplug.collator(model)(list(hfplug.pack(rows, 16)))
    assert batch["seq_idx"].shape == (1, 53) and batch["seq_idx"].max() == 7
    with pytest.raises((ValueError, NotImplementedError), match="packed|seq_idx"):
        model(**batch)  # without its GPU kernels, it refuses and does not mix the sequences


@pytest.mark.parametrize(
    ("kind", "settings"), [("bloom", {}), ("mamba", {}), ("roberta", {"is_decoder": True})]
)
def test_a_model_that_cannot_keep_sequences_apart_is_refused(kind, settings):
    with pytest.raises(ValueError, match="cannot keep packed sequences apart"):
        hfplug.collator(tiny(kind, **settings))


def test_a_model_that_takes_positions_and_still_sees_across_is_refused(model):
    def unmask(module, args, kwargs):
        return args, kwargs | {"attention_mask": None}

    model.model.layers[1].self_attn.register_forward_pre_hook(unmask, with_kwargs=True)
    with pytest.raises(ValueError, match="cannot keep packed sequences apart"):
        hfplug.collator(model.bfloat16())


def test_a_tokenizer_is_no_model(gpt2):
    with pytest.raises(TypeError, match="takes a transformers model"):
        hfplug.collator(gpt2)


def test_a_model_without_its_weights_is_judged_by_its_class(model):
    assert hfplug.collator(deepcopy(model).to("meta")) == hfplug.collator(model)
