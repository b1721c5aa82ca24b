"""The main jobs from end to end, with no download. Every wheel of a release passes this."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import hfplug

# Run as each Python process starts, the workers included.
WITHOUT_LINUX = """
import mmap, os, select, socket, sys
import subprocess, sysconfig  # these take Linux for granted

sysconfig.get_config_vars()
sys.platform = "another"
sys.modules["fcntl"] = sys.modules["resource"] = None
for module, names in {
    os: "fork memfd_create posix_fallocate sched_getaffinity sched_yield pread pwrite sendfile",
    mmap: "MADV_REMOVE MADV_HUGEPAGE",
    select: "poll epoll",
    socket: "MSG_NOSIGNAL",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.pop("selectors")
"""
PROGRAM = """
import json, random, sys
import datasets, hfplug, pyarrow.parquet, tokenizers
from hfplug.parallel.batch import policy

assert hfplug.COMPILED == (sys.argv[1] == "True")
policy.SHARE = policy.SMALLEST_SUB_BATCH = 1024
rng = random.Random(0)
words = ["".join(rng.choices("abcdeé語🤗12.,\\n", k=rng.randint(1, 9))) for _ in range(999)]
texts = [" ".join(rng.choices(words, k=rng.randint(0, 60))) for _ in range(200)]
reference = tokenizers.ByteLevelBPETokenizer()
reference.train_from_iterator(texts, 600, show_progress=False, special_tokens=["<|endoftext|>"])
reference.save("tokenizer.json")
expected = [row.ids for row in reference.encode_batch(texts)]

tok = hfplug.Tokenizer.from_file("tokenizer.json", workers=2, strict=True)
assert len(tok._core.scheduler.warm_up()) == 1
mapped = datasets.Dataset.from_dict({"text": texts}).map(hfplug.tokenize_fn(tok), batched=True)
assert list(mapped["input_ids"]) == expected

with open("texts.jsonl", "w", encoding="utf-8") as file:
    file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\\n" for text in texts)
for options in ({}, {"overwrite": True, "merge": True}):
    out = hfplug.tokenize(
        "texts.jsonl", tok, "out", append_eos=False, min_shards=3, workers=2, **options
    )
    assert pyarrow.parquet.read_table(out.files)["input_ids"].to_pylist() == expected
assert hfplug.stats("texts.jsonl", tok, workers=2).tokens == sum(map(len, expected))
print("right")
"""


@pytest.mark.parametrize("stripped", [False, True], ids=["as it is", "without Linux's calls"])
def test_the_main_jobs(stripped, tmp_path):
    if stripped:
        if sys.platform != "linux":
            pytest.skip("this system lacks them already")
        (tmp_path / "sitecustomize.py").write_text(WITHOUT_LINUX)
    (tmp_path / "program.py").write_text(PROGRAM, "utf-8")
    path = os.pathsep.join(map(str, [tmp_path, Path(hfplug.__file__).parent.parent]))
    command = [sys.executable, "program.py", str(hfplug.COMPILED)]
    done = subprocess.run(
        [sys.executable, "-m", "hfplug", "run", "--", *command],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
    )
    assert done.stdout.split() == [b"right"], done.stderr.decode(errors="replace")
