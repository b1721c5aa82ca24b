"""Store what the installed release writes, for every later release to open.

    python -m tests.compat.write tests/compat/v2

Run it once, on a release that changes a stored format or adds to the API, and point tests at the
new folder as well as the old ones.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import tokenizers
import transformers

import hfplug
from tests.compat import cases, surface

CONFIG = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "pad_token": "<pad>",
    "model_max_length": 64,
    "chat_template": (
        "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}"
        "{% endfor %}"
    ),
}


def write_json(path, value):
    """One line for each entry, which keeps the file small and easy to search."""
    lines = (f"{json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_tokenizer(folder):
    tok = tokenizers.Tokenizer(tokenizers.models.BPE())
    tok.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tok.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=275,
        special_tokens=["<s>", "</s>", "<pad>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # BPE then gives "x", "yz" where the longest match gives "xy", "z".
    tok.train_from_iterator(cases.TEXTS + ["yz"] * 9 + ["xy"] * 8, trainer)
    tok.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A <s> $B", special_tokens=[("<s>", 0)]
    )
    folder.mkdir()
    tok.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", CONFIG)


def write_folder(case, output, corpus, server):
    if case.state != "half":
        cases.tokenize(case, "tokenizer", output, corpus, server)
    elif case.source != "stream":
        cases.tokenize(case, "tokenizer", output, corpus, server, rank=0, world_size=2)
    else:
        replace = os.replace

        def interrupt_second_shard(source, target):
            if Path(target).name.startswith("shard-000001"):
                raise KeyboardInterrupt
            replace(source, target)

        with mock.patch("os.replace", interrupt_second_shard), suppress(KeyboardInterrupt):
            cases.tokenize(case, "tokenizer", output, corpus, server)


def write_pickles(tok, folder):
    original = transformers.PreTrainedTokenizerFast(
        tokenizer_file="tokenizer/tokenizer.json", **CONFIG
    )
    stored = {"tokenizer": tok, "greedy": tok.greedy(), "plugged": hfplug.plug(original)}
    for name, (maker, options) in cases.MAP_FUNCTIONS.items():
        stored[name] = getattr(hfplug, maker)(tok, "text", **options)
    for name, value in stored.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))


def write_surface(tok, folder, scratch):
    objects = surface.objects(tok, scratch)
    write_json(folder / "members.json", {k: surface.members(k, v) for k, v in objects.items()})
    fields = {k: v._fields for k, v in objects.items() if hasattr(v, "_fields")}
    write_json(folder / "tuples.json", fields)
    errors = {k: v.__base__.__name__ for k, v in vars(hfplug.errors).items() if k[0] != "_"}
    write_json(folder / "errors.json", errors)
    write_json(folder / "flags.json", {name: surface.flags(name) for name in surface.COMMANDS})
    write_json(folder / "keys.json", surface.json_keys())


def write_all(target, scratch, server):
    for name in ("api", "folders", "pickles", "plans", "statistics"):
        (target / name).mkdir(parents=True)
    write_tokenizer(target / "tokenizer")
    shutil.copytree(target / "tokenizer", scratch / "tokenizer")
    tok, corpus = hfplug.Tokenizer.from_pretrained("tokenizer"), cases.write_corpus(scratch)

    write_surface(tok, target / "api", scratch)
    write_pickles(tok, target / "pickles")
    for case in cases.FOLDERS:
        write_folder(case, target / "folders" / str(case), corpus, server)
    for kind in cases.PLANNED:
        cases.plan(kind, corpus, server).save(target / "plans" / f"{kind}.json")
    cases.plan_from_totals().save(target / "plans" / "totals.json")
    results = cases.statistics(tok)
    for kind, result in results.items():
        result.save(target / "statistics" / f"{kind}.json")
    write_json(target / "statistics" / "figures.json", surface.figures(results))
    hfplug.train_set_bpe(cases.CODES, cases.BINS, 9, progress=False).save(target / "set-bpe.json")


def main():
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, cases.serving() as server:
        os.chdir(scratch)
        write_all(target, Path.cwd(), server)


if __name__ == "__main__":
    main()
