"""What `hfplug run` gains for commands that are not changed at all.

script:  a script that loads a tokenizer and maps it over the corpus, as run_clm.py does
trl:     `trl sft` on a JSON Lines file of chats cut from the corpus, for one step of a tiny model

Every turn is a new process with no cached dataset. The ids, or the loss, are compared first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import MB, print_table

SCRIPT = """
import json, time, datasets, transformers, xxhash
tokenizer = transformers.AutoTokenizer.from_pretrained("model")
dataset = datasets.load_dataset("data", split="train")
start = time.perf_counter()
dataset = dataset.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns="text")
seconds = time.perf_counter() - start
ids = dataset.data["input_ids"].combine_chunks().flatten().to_numpy()
print(json.dumps([xxhash.xxh64_hexdigest(ids), seconds]))
"""
TRL = (
    "sft --model_name_or_path model --dataset_name chats --output_dir out --max_steps 1 "
    "--logging_steps 1 --per_device_train_batch_size 1 --use_cpu --bf16 false --report_to none"
)


def prepare(folder: Path, tokenizer: str, corpus: Path, options: argparse.Namespace) -> float:
    """Save the corpus and a tiny model, and return the corpus's megabytes."""
    from benchmarks import trainers  # which imports TRL

    texts = harness.read_corpus(corpus, options.column, options.megabytes)
    (folder / "data").mkdir()
    harness.save_corpus(texts, folder / "data" / "train.parquet")
    text = "\n".join(texts.to_pylist())
    chats = trainers.cut_chats(text, len(text) // trainers.CHAT_CHARACTERS)
    (folder / "chats").mkdir()
    lines = (json.dumps({"messages": chat}) + "\n" for chat in chats)
    (folder / "chats" / "train.jsonl").write_text("".join(lines))
    loaded = trainers.load_tokenizer(tokenizer, None)
    loaded.save_pretrained(folder / "model")
    trainers.tiny_model(loaded).save_pretrained(folder / "model")
    return harness.text_bytes(texts) / MB


def turn(folder: Path, job: str, prefix: list[str]) -> tuple[object, float, float | None]:
    """What the command produced, its seconds, and those of its map if it reports them."""
    trl = [str(Path(sys.executable).with_name("trl")), *TRL.split()]
    command = [*prefix, *(trl if job == "trl" else [sys.executable, "-c", SCRIPT])]
    with tempfile.TemporaryDirectory() as cache:
        quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment = os.environ | quiet | {"HF_DATASETS_CACHE": cache}
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode or "FallbackWarning" in done.stderr:
        raise SystemExit(done.stderr)
    if job == "trl":
        state = json.loads((folder / "out" / "checkpoint-1" / "trainer_state.json").read_text())
        return state["log_history"][0]["loss"], seconds, None
    digest, map_seconds = json.loads(done.stdout)
    return digest, seconds, map_seconds


def compare(folder: Path, job: str, rounds: int) -> list[list[object]]:
    prefixes = [[], harness.python_command("hfplug", "run", "--")]
    turns = [[turn(folder, job, prefix) for prefix in prefixes] for _ in range(rounds)]
    if len({outcome for pair in turns for outcome, _, _ in pair}) != 1:
        raise SystemExit(f"{job} gives another result under hfplug run.")
    rows: list[list[object]] = []
    for part, place in (("whole command", 1), ("its map", 2)):
        if turns[0][0][place] is not None:
            plain, fast = (min(pair[side][place] for pair in turns) for side in range(2))
            rows.append([job, part, plain, fast, plain / fast])
    return rows


def main() -> None:
    parser = harness.argument_parser(__doc__, tokenizers=["HuggingFaceTB/SmolLM2-135M-Instruct"])
    parser.add_argument("--jobs", nargs="+", choices=["script", "trl"], default=["script", "trl"])
    parser.add_argument("--megabytes", type=float, help="use only this much of the corpus")
    options = parser.parse_args()
    for tokenizer in options.tokenizers:
        for corpus in options.corpora:
            with tempfile.TemporaryDirectory() as folder:
                size = prepare(Path(folder), tokenizer, corpus, options)
                rows = [r for j in options.jobs for r in compare(Path(folder), j, options.rounds)]
            title = f"{harness.label(tokenizer)}, {size:.0f} MB of {harness.label(corpus)}, seconds"
            print_table(["command", "part", "plain", "hfplug run", "ratio"], rows, title)


if __name__ == "__main__":
    main()
