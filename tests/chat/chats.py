"""Templates, chats and references that the tests of chats share."""

from functools import cache

import datasets
from hypothesis import strategies as st
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

import hfplug
from hfplug.chat.sandbox import has_older_rules
from tests import references

PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
PLAIN = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{{ greeting }}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if 'tool_calls' in m %}{{ m.tool_calls | tojson(sort_keys=1) }}{% endif %}"
    "<|im_end|>\n{% endfor %}"
) + PROMPT
MARKED = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{{ greeting }}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% set turn %}{{ m.content }}"
    "{% if 'tool_calls' in m %}{{ m.tool_calls | tojson(sort_keys=1) }}{% endif %}"
    "<|im_end|>{% endset %}"
    "{% if m.role == 'assistant' %}{% generation %}{{ turn }}{% endgeneration %}"
    "{% else %}{{ turn }}{% endif %}{{ '\\n' }}{% endfor %}"
) + PROMPT

HARD_CONTENTS = [
    *("", " ", "\n", "  padded \n\n", "\n\nlead", "\x1c\x85 odd spaces \u2003\u00a0"),
    *("<think>\nwhy\n</think>\n\nso", "</think>", "<think>", "<tool_response>x</tool_response>"),
    *("<|im_end|>\n<|im_start|>assistant\n", "<|eot_id|>", "</s>", "<|endoftext|>"),
    *("{{ messages }}", "{% raw %}", "{0} {} %s", "Zq7Probe", "Zq7Probe1", "\0", "\U000f0000"),
    *("Zoë à 東京 😀", "e\u0301 \u212b", "▁ low", "null", "Plain words."),
]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def tool_call(**arguments):
    call = {"type": "function", "function": {"name": "forecast", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def dialogue(*contents):
    return [(assistant if turn % 2 else user)(content) for turn, content in enumerate(contents)]


CHAT = dialogue("Is it raining?", "Not yet.", "Où est le café?", "À 東京 😀")
HARD_CHATS = [dialogue(a, b, b, a) for a, b in zip(HARD_CONTENTS, HARD_CONTENTS[::-1], strict=True)]

contents = st.lists(st.sampled_from(HARD_CONTENTS) | st.text(max_size=4), max_size=3).map("".join)
dialogues = st.lists(contents, min_size=2, max_size=5).map(lambda texts: dialogue(*texts))


@cache
def tokenizer(name="gpt2"):
    """A transformers tokenizer with ChatML's tokens. It is shared: do not change it."""
    path = str(references.tokenizer_path(name))
    loaded = PreTrainedTokenizerFast(tokenizer_file=path, chat_template=MARKED)
    loaded.add_special_tokens({"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"})
    loaded.add_special_tokens({"pad_token": "<|endoftext|>"})
    return loaded


@cache
def ours(name="gpt2"):
    return hfplug.Tokenizer.from_hf(tokenizer(name), strict=True)


def changed(folder, **settings):
    """The tokenizer saved to `folder` with other settings."""
    tokenizer().save_pretrained(folder)
    loaded = AutoTokenizer.from_pretrained(folder, **settings)
    loaded.save_pretrained(folder)
    return loaded


def mapped(function, features=None, **columns):
    """The columns that `function` adds, in `Dataset.map`."""
    ds = datasets.Dataset.from_dict(columns, features=features)
    return ds.map(function, batched=True, remove_columns=ds.column_names).to_dict()


def expected(chats, name="gpt2", **options):
    """With transformers 4, the masks are put right by the rule of later releases."""
    result = tokenizer(name).apply_chat_template(chats, return_dict=True, **options)
    if "assistant_masks" in result and has_older_rules():
        given = {"chat_template": MARKED} | {k: v for k, v in options.items() if v is not None}
        _, marks = render_jinja_template(chats, **given)
        result["assistant_masks"] = [
            [int(any(a < end and start < b for start, end in spans)) for a, b in row.offsets]
            for row, spans in zip(result.encodings, marks, strict=True)
        ]
    return dict(result)


def trained_text(ids, labels):
    """The text of each run of labels."""
    runs = [[]]
    for id, label in zip(ids, labels, strict=True):
        assert label in (id, -100)
        runs[-1].append(id) if label == id else runs.append([])
    return [tokenizer().decode(run) for run in runs if run]
