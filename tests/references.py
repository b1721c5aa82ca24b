"""The reference tokenizers and the texts that tests share. conftest.py has them as fixtures."""

import json
import lzma
import os
import sysconfig
from functools import cache
from pathlib import Path

import pytest

import hfplug

HUB = {
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "modernbert": "answerdotai/ModernBERT-base",
    "pythia": "EleutherAI/pythia-70m",
    "bert": "google-bert/bert-base-uncased",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "t5": "google-t5/t5-small",
    "xlmr": "FacebookAI/xlm-roberta-base",
}
ONE_OF_EACH_FAMILY = ("gpt2", "mistral", "bert", "t5")
FROM_FOLDER = ("llama3", "qwen3", "deepseek_v3", "gptoss", "mistral", "gemma3")


def _files_in_folder():
    folder = os.environ.get("HFPLUG_TEST_TOKENIZERS")
    paths = sorted(Path(folder).iterdir()) if folder else []
    found = [path for path in paths if path.name.endswith((".json", ".json.xz"))]
    return {path.name.removesuffix(".xz").removesuffix(".json"): path for path in found}


FILES = _files_in_folder()
NAMES = tuple(dict.fromkeys([*HUB, *FROM_FOLDER, *FILES]))


def skip_if_too_large(name):
    """The uncompiled engine needs up to a minute to build one table, so one of each family does."""
    if not hfplug.COMPILED and name in NAMES and name not in ONE_OF_EACH_FAMILY:
        pytest.skip(f"{name} is tested on the compiled engine")


@cache
def tokenizer_path(name):
    """The tokenizer.json of a short name. The test is skipped if the file was not provided."""
    skip_if_too_large(name)
    if name in FILES and FILES[name].suffix == ".xz":
        unpacked = Path(os.environ["HFPLUG_CACHE"]).parent / f"{name}.json"
        if not unpacked.exists():  # another process may be unpacking it too
            partial = unpacked.with_suffix(f".{os.getpid()}")
            partial.write_bytes(lzma.decompress(FILES[name].read_bytes()))
            partial.replace(unpacked)
        return unpacked
    if name in FILES:
        return FILES[name]
    if name not in HUB:
        pytest.skip(f"{name}.json is not in the folder named by HFPLUG_TEST_TOKENIZERS")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB[name], "tokenizer.json"))


@cache
def load(name):
    """An hfplug tokenizer, which raises rather than fall back."""
    return hfplug.Tokenizer.from_file(tokenizer_path(name), strict=True)


@cache
def reference(name):
    """The `tokenizers` tokenizer that defines the right ids. It is shared: do not change it."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path(name)))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def reference_ids(name, texts, add_special_tokens=True):
    rows = reference(name).encode_batch_fast(list(texts), add_special_tokens=add_special_tokens)
    return [row.ids for row in rows]


@cache
def auto_tokenizer(name):
    """The transformers tokenizer of a hub model. It is shared: do not change it."""
    from transformers import AutoTokenizer

    skip_if_too_large(name)
    return AutoTokenizer.from_pretrained(HUB.get(name, name))


@cache
def hard_texts():
    """Inputs on which re-implementations go wrong. Uncompiled, the long repeats are shortened."""
    lines = (Path(__file__).parent / "data" / "texts.jsonl").read_bytes().splitlines()
    cases = [json.loads(line) for line in lines]
    most = float("inf") if hfplug.COMPILED else 300
    return [case["text"] * min(case.get("repeat", 1), most) for case in cases]


@cache
def library_texts(nbytes):
    """Modules of Python's own library, one to a document, about `nbytes` in all."""
    texts = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        if nbytes <= 0:
            break
        texts.append(path.read_text("utf-8")[:nbytes])
        nbytes -= len(texts[-1])
    return texts
