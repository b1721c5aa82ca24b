"""Tensors, collators, Trainer and chat templates give the same results with a plugged tokenizer."""

import datasets
import pytest
import torch
import transformers
from tokenizers.decoders import DecodeStream

from tests.integrations.transformers.comparing import assert_same_call, assert_same_value, pair_of

TEXTS = ["A warm, funny film.", "Dull.", "Zoë's 東京 scenes drag on and on 😴", "I loved it"]
CHAT = [
    {"role": "user", "content": "Où est le café?"},
    {"role": "assistant", "content": "À 東京 😀"},
    {"role": "user", "content": "Thanks"},
    {"role": "assistant", "content": "Any time."},
]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ message.content }}<|im_end|>{% endif %}\n{% endfor %}"
)


def assert_same_batch(actual, expected):
    assert list(actual) == list(expected)
    for key in expected:
        assert_same_value(actual[key], expected[key])


@pytest.mark.parametrize("text", [TEXTS, TEXTS[0], ""])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding": True, "return_length": True, "add_special_tokens": False},
        {"padding": True, "return_offsets_mapping": True, "return_special_tokens_mask": True},
        {"padding": True, "truncation": True, "max_length": 6, "return_overflowing_tokens": True},
    ],
)
def test_torch_tensors(text, options):
    assert_same_call(*pair_of("bert"), text, return_tensors="pt", **options)


@pytest.mark.parametrize(
    "collator", [transformers.DataCollatorWithPadding, transformers.DataCollatorForLanguageModeling]
)
def test_collator(collator):
    def collate(tokenizer):
        torch.manual_seed(0)
        return collator(tokenizer)([tokenizer(text) for text in TEXTS])

    original, plugged = pair_of("bert")
    assert_same_batch(collate(plugged), collate(original))


def test_two_trainer_steps(tmp_path):
    def train(tokenizer, folder):
        transformers.set_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english", n_layers=1
        )
        model.distilbert.embeddings.requires_grad_(False)
        ds = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, 0, 0, 1]})
        arguments = transformers.TrainingArguments(
            folder, max_steps=2, per_device_train_batch_size=2, use_cpu=True, save_strategy="no"
        )
        trainer = transformers.Trainer(
            model,
            arguments,
            train_dataset=ds.map(lambda batch: tokenizer(batch["text"]), batched=True),
            processing_class=tokenizer,
        )
        loss = trainer.train().training_loss
        trainer.save_model()
        saved = transformers.AutoTokenizer.from_pretrained(folder)
        return loss, model.classifier.weight.tolist(), saved(TEXTS).data

    original, plugged = pair_of("bert")
    assert train(plugged, tmp_path / "plugged") == train(original, tmp_path / "original")


@pytest.mark.parametrize("chats", [CHAT, [CHAT, CHAT[:2]]])
@pytest.mark.parametrize(
    "options",
    [{}, {"padding": True, "return_tensors": "pt"}, {"truncation": True, "max_length": 20}],
)
def test_chat_template_with_assistant_masks(chats, options):
    expected, actual = (
        tokenizer.apply_chat_template(
            chats, chat_template=TEMPLATE, return_assistant_tokens_mask=True, **options
        )
        for tokenizer in pair_of("smollm2")
    )
    assert "1" in str(expected["assistant_masks"])
    assert_same_batch(actual, expected)


def test_own_chat_template_and_streamed_decoding():
    original, plugged = pair_of("smollm2")
    ids = plugged.apply_chat_template(CHAT)["input_ids"]
    assert ids == original.apply_chat_template(CHAT)["input_ids"]
    stream = DecodeStream(skip_special_tokens=False)
    pieces = [stream.step(plugged.backend_tokenizer, id_) or "" for id_ in ids]
    assert "".join(pieces) == original.decode(ids)
