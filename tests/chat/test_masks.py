"""Masks equal transformers' with every tokenizer, whether they come from widths or from offsets."""

import pytest

import hfplug
from hfplug.chat import masks
from tests.chat.chats import CHAT, HARD_CHATS, dialogue, expected, ours

# Its spans start and end inside words, and some are empty, nested or out of place.
AWKWARD = (
    "{% macro late(t) %}ab{% generation %}{{ t }}{% endgeneration %}{% endmacro %}"
    "{% for m in messages %}the{% generation %}{{ m.content }}{% endgeneration %}re "
    "{% if loop.last %}{% generation %}{{ late(m.content) }}{% endgeneration %}{% endif %}"
    "{{ m.content }}{% endfor %}"
)
NAMES = ["gpt2", "roberta", "bert", "t5", "llama3", "qwen3", "mistral", "gemma3"]


@pytest.mark.parametrize("name", NAMES)
def test_masks(name, hard_texts):
    chats = HARD_CHATS + [dialogue(text[:200], text[-200:]) for text in hard_texts]
    for source in (None, AWKWARD):
        options = {"chat_template": source, "return_assistant_tokens_mask": True}
        found = hfplug.chat_fn(ours(name), **options)({"messages": chats})
        assert dict(found) == expected(chats, name, **options)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "qwen3", "gemma3"])
def test_usual_text_is_never_aligned(name, monkeypatch):
    monkeypatch.delattr(masks, "_by_alignment")
    found = hfplug.chat_fn(ours(name), return_assistant_tokens_mask=True)({"messages": [CHAT]})
    assert dict(found) == expected([CHAT], name, return_assistant_tokens_mask=True)
