"""All that users pickle, and what each object does once it is loaded.

    python -m tests.compat.pickled tests/compat/v3/pickles

stores the installed release's pickles, and beside them what that release made of each.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import datasets
import transformers

import hfplug
from tests.compat import cases, surface

QUIET = {"workers": 1, "progress": False}
# It knows two roles, and drops any other.
TEMPLATE = (
    "{% for m in messages %}{% if m.role in ('user', 'assistant') %}"
    "{{ m.role }}: {{ m.content }}{{ sign }}{{ eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
ROWS = {
    "text": cases.TEXTS,
    "target": cases.TEXTS[::-1],
    "messages": cases.CHATS,
    "noted": [[{"role": "note", "content": "the log"}, *chat] for chat in cases.CHATS],
    "prompt": [chat[:1] for chat in cases.CHATS],
    "chosen": [chat[1:] for chat in cases.CHATS],
    "rejected": [[{"role": "assistant", "content": text}] for text in cases.TEXTS],
}
MAP_FUNCTIONS = {
    "tokenize_fn": {"text_target": "target", "truncation": True, "max_length": 6},
    "count_fn": {},
    "pack_fn": {"block_size": 7},
    "chunk_fn": {"max_tokens": 9, "overlap": 2},
    "chat_fn": {"return_labels": True, "chat_template": TEMPLATE},
    "chat_fn-dropping": {
        "column": "noted",
        "chat_template": TEMPLATE,
        "sign": "!",
        "allow_dropped": True,
    },
    "chat_fn-completions": {"prompt": "text", "completion": "target"},
    "preference_fn": {"chat_template": TEMPLATE},
}


def mapped(function):
    rows = datasets.Dataset.from_dict(ROWS)
    removed = None if function.__name__ == "chunk_fn" else rows.column_names
    return rows.map(function, batched=True, remove_columns=removed).to_dict()


def chunked(function):
    return datasets.Dataset.from_dict(ROWS).map(function, batched=True).to_dict()


def encoded(tok):
    return [tok.encode_batch([*cases.TEXTS, "xyz</s>"]).to_pylist(), tok.eos_token_id]


def called(tokenizer):
    return [dict(tokenizer(cases.TEXTS)), b"hfplug" in pickle.dumps(tokenizer)]


def counted(step):
    from datatrove.data import Document

    documents = [Document(text, str(row)) for row, text in enumerate(cases.TEXTS)]
    return [document.metadata["token_count"] for document in step.run(documents)]


def fields(*names):
    return lambda value: [getattr(value, name) for name in names]


def shards(plan):
    return [[one.ordinal, one.bytes, one.id, [r.start for r in one.ranges]] for one in plan.shards]


OBSERVERS = {
    **dict.fromkeys(MAP_FUNCTIONS, mapped),
    "chunk_fn": chunked,
    **dict.fromkeys(("tokenizer", "live", "greedy"), encoded),
    **dict.fromkeys(("plugged", "patched"), called),
    **dict.fromkeys(("single", "comparison", "estimate"), surface.figures),
    **dict.fromkeys(("plan", "plan-totals"), shards),
    "set_bpe": lambda model: [model.encode(cases.CODES).to_pylist(), model.vocab_size],
    "verification": fields("ok", "documents", "tokens"),
    "output": fields("documents", "tokens"),
    "packed_stream": lambda stream: [[row["input_ids"], row["seq_lengths"]] for row in stream],
    "datatrove": counted,
}


def observe(name, value):
    return json.loads(json.dumps(OBSERVERS[name](value)))


def make_all():
    """In a working directory that holds the folder `tokenizer`."""
    tok = hfplug.Tokenizer.from_pretrained("tokenizer")
    original = transformers.PreTrainedTokenizerFast.from_pretrained("tokenizer")
    with hfplug.patch():
        patched = transformers.PreTrainedTokenizerFast.from_pretrained("tokenizer")
    rows = datasets.Dataset.from_dict({"input_ids": tok.encode_batch(cases.TEXTS).to_pylist()})
    made = {
        "tokenizer": tok,
        "live": hfplug.Tokenizer.from_hf(original),
        "greedy": tok.greedy(),
        "plugged": hfplug.plug(original),
        "patched": patched,
        **cases.statistics(tok),
        "plan": cases.plan("dataset", None, None),
        "plan-totals": cases.plan_from_totals(),
        "set_bpe": hfplug.train_set_bpe(cases.CODES, cases.BINS, 9, progress=False),
        "verification": hfplug.verify(tok, cases.TEXTS),
        "output": hfplug.tokenize(cases.TEXTS, tok, "output", **QUIET),
        "packed_stream": hfplug.pack(rows.to_iterable_dataset(), 16, progress=False),
    }
    for name, options in MAP_FUNCTIONS.items():
        made[name] = getattr(hfplug, name.partition("-")[0])(tok, **options)
    return made


def main():
    from hfplug.integrations.datatrove import TokensCounter

    target = Path(sys.argv[1]).resolve()
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        shutil.copytree(cases.V1 / "tokenizer", "tokenizer")
        made = make_all() | {"datatrove": TokensCounter("tokenizer/tokenizer.json")}
        lines = [f'"{name}": {json.dumps(observe(name, one))}' for name, one in made.items()]
    for name, value in made.items():
        (target / f"{name}.pickle").write_bytes(pickle.dumps(value))
    (target / "observed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
