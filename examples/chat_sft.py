"""From chats to a step of supervised fine-tuning, with the loss on the assistant's turns only."""

import tempfile

import datasets
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

import hfplug

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = [
    [
        {"role": "user", "content": "What is the capital of Norway?"},
        {"role": "assistant", "content": "Oslo."},
        {"role": "user", "content": "And of Peru?"},
        {"role": "assistant", "content": "Lima."},
    ],
    [
        {"role": "system", "content": "Answer in French."},
        {"role": "user", "content": "Is it raining?"},
        {"role": "assistant", "content": "Pas encore."},
    ],
]

tokenizer = AutoTokenizer.from_pretrained(NAME)
ds = datasets.Dataset.from_dict({"messages": CHATS})
function = hfplug.chat_fn(tokenizer, return_labels=True, max_length=1024, overflow="drop")
ds = ds.map(function, batched=True, remove_columns=ds.column_names)

for labels in ds["labels"]:
    print("Trained on:", tokenizer.decode([label for label in labels if label != -100]))

# One untrained layer keeps this quick. For real, use AutoModelForCausalLM.from_pretrained(NAME).
model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(NAME, num_hidden_layers=1))
with tempfile.TemporaryDirectory() as folder:
    # The rows fit already. With max_length=None, the trainer takes them as they are.
    settings = SFTConfig(folder, max_length=None, max_steps=1, use_cpu=True, bf16=False)
    trainer = SFTTrainer(model, settings, train_dataset=ds, processing_class=tokenizer)
    print("Loss:", trainer.train().training_loss)
