"""Pack tokenized rows into blocks, and take a tiny model's loss on one of them."""

import datasets
import torch
import transformers

import hfplug

texts = datasets.Dataset.from_dict({"text": ["Tick tock. " * n for n in range(1, 20)]})
tokenize = hfplug.tokenize_fn("openai-community/gpt2", return_attention_mask=False)
packed = hfplug.pack(texts.map(tokenize, batched=True), 128, return_position_ids=True)

config = transformers.LlamaConfig(
    vocab_size=50257,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
)
model = transformers.LlamaForCausalLM(config)

block = packed.with_format("torch")[:1]
ids, positions = block["input_ids"], block["position_ids"]
labels = torch.where(positions == 0, -100, ids)  # no sequence predicts the start of the next
loss = model(input_ids=ids, position_ids=positions, labels=labels, use_cache=False).loss
print(f"sequences of {block['seq_lengths'][0].tolist()} tokens, loss {loss:.2f}")
