"""Pack tokenized rows into blocks, and take a tiny model's loss on one of them."""

import datasets
import torch
import transformers

import hfplug

texts = datasets.Dataset.from_dict({"text": ["Tick tock. " * n for n in range(1, 20)]})
packed = hfplug.pack(texts.map(hfplug.tokenize_fn("openai-community/gpt2"), batched=True), 128)

config = transformers.LlamaConfig(
    vocab_size=50257,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
)
model = transformers.LlamaForCausalLM(config)

batch = next(iter(torch.utils.data.DataLoader(packed, 2, collate_fn=hfplug.collator(model))))
print(f"sequences of {packed[:2]['seq_lengths']} tokens, loss {model(**batch).loss:.2f}")
