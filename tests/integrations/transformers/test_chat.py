"""A plugged `apply_chat_template` uses compiled templates, and stays equal to the original."""

import copy
import pickle
from functools import cache

import datasets
import numpy as np
import pytest
from transformers import tokenization_utils_base

import hfplug
from hfplug.chat.sandbox import has_older_rules
from tests.chat.chats import CHAT, HARD_CHATS, PLAIN, dialogue, tokenizer, tool_call, user

MASK = {"return_assistant_tokens_mask": True, "return_dict": True}
CALL = [user("Rain?"), tool_call(city="Oslo", day=None) | {"content": None}]


@cache
def plugged(name="gpt2"):
    return hfplug.plug(tokenizer(name))


def plain(result):
    if hasattr(result, "keys"):
        return {name: plain(value) for name, value in result.items()}
    return (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result


@pytest.mark.parametrize("name", ["gpt2", "roberta"])
@pytest.mark.parametrize("chats", [CHAT, CALL, [CHAT], [*HARD_CHATS, CALL]], ids=range(4))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tokenize": False, "add_generation_prompt": True, "greeting": "Hi"},
        {"return_dict": False, "tools": [{"name": "f"}]},
        MASK,
        {**MASK, "truncation": True, "max_length": 15},
        {**MASK, "padding": True, "return_tensors": "np"},
        {**MASK, "padding": True, "tokenizer_kwargs": {"padding_side": "left"}},
    ],
)
def test_equal_without_the_original(name, chats, options, monkeypatch):
    right = tokenizer(name).apply_chat_template(chats, **options)
    if not has_older_rules():
        monkeypatch.delattr(tokenization_utils_base, "render_jinja_template")
    found = plugged(name).apply_chat_template(chats, **options)
    assert plain(found) == plain(right)


@pytest.mark.parametrize(
    ("chat", "options"),
    [
        (CHAT, {**MASK, "chat_template": PLAIN}),  # nothing is inferred
        ([{"from": "human", "value": "Hi"}], {}),  # or cleaned
        ([{"role": "gpt", "content": "Hi"}], MASK),
        (CHAT, {"continue_final_message": True}),
        (CHAT, {"greeting": np.float32(2)}),
        (CHAT, {"greeting": (1, 2)}),
        (CHAT, {"greeting": [1, 2]}),
        (tuple(CHAT), {}),
    ],
)
def test_unusual_calls(chat, options):
    right = tokenizer().apply_chat_template(chat, **options)
    assert plain(plugged().apply_chat_template(chat, **options)) == plain(right)


@pytest.mark.parametrize(
    ("chat", "options"),
    [
        ([], {}),
        (CHAT, {"chat_template": "{{ raise_exception('No') }}"}),
        (CHAT, {**MASK, "tokenize": False}),
        (CHAT, {"tools": ["forecast"]}),
        (CHAT, {"messages": []}),
    ],
)
def test_errors_are_the_originals(chat, options):
    with pytest.raises(Exception) as right:
        tokenizer().apply_chat_template(chat, **options)
    with pytest.raises(right.type) as found:
        plugged().apply_chat_template(chat, **options)
    assert str(found.value) == str(right.value)


def test_a_large_batch_in_a_map():
    def mapped(tok):
        def function(batch):
            return tok.apply_chat_template(batch["messages"], **MASK)

        return ds.map(function, batched=True, new_fingerprint="chats")

    ds = datasets.Dataset.from_dict({"messages": HARD_CHATS * 10})
    found, right = mapped(plugged()), mapped(tokenizer())
    assert found.features == right.features and found.to_dict() == right.to_dict()
    read = plugged().apply_chat_template(HARD_CHATS * 10, **MASK)
    assert read["assistant_masks"] == right.to_dict()["assistant_masks"]


def test_copies_follow_their_own_template():
    chat = dialogue("Hi", "Hello")
    for other in (copy.deepcopy(plugged()), pickle.loads(pickle.dumps(plugged()))):
        other.chat_template = "{{ messages[1].content }}"
        assert other.apply_chat_template(chat, tokenize=False) == "Hello"
    assert plugged().apply_chat_template(chat, tokenize=False).startswith("<|im_start|>")
