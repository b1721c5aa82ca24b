"""BPE training beside tokenizers, rustbpe and gigatoken: time and memory, on two cores.

    python -m benchmarks.training prose.parquet

Each turn is a new process, which holds the corpus in the form that its trainer takes best. The
time is that of training alone. The memory is the peak of the whole process with its workers,
imports and corpus included. hfplug's vocabulary and merges must equal those of tokenizers.
"""

import hashlib
import json
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

from benchmarks import harness

GPT2_SPLIT = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SEPARATOR = "<|separator|>"


def strings(texts):
    for start in range(0, len(texts), 1000):
        yield from texts[start : start + 1000].to_pylist()


def digest(text):
    model = json.loads(text)["model"]
    learned = json.dumps([model["vocab"], model["merges"]], sort_keys=True)
    return hashlib.sha256(learned.encode()).hexdigest()


def digest_of_saved(tok):
    with tempfile.TemporaryDirectory() as folder:
        tok.save(folder)
        return digest(Path(folder, "tokenizer.json").read_text("utf-8"))


def with_hfplug(texts, vocab_size):
    from hfplug import train_bpe

    train = partial(train_bpe, texts, vocab_size, progress=False)
    return train, digest_of_saved


def with_tokenizers(texts, vocab_size):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tok = Tokenizer(models.BPE())
    tok.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False
    )
    return lambda: tok.train_from_iterator(strings(texts), trainer), lambda _: digest(tok.to_str())


def with_rustbpe(texts, vocab_size):
    from rustbpe import Tokenizer

    train = Tokenizer().train_from_iterator
    return lambda: train(strings(texts), vocab_size, pattern=GPT2_SPLIT), lambda _: ""


def with_gigatoken(texts, vocab_size):
    from gigatoken import train_bpe

    separator = SEPARATOR.encode()
    data = separator.join(text.encode() for text in strings(texts))
    return lambda: train_bpe(data, vocab_size, [], separator=separator), lambda _: ""


TRAINERS = {
    "hfplug": with_hfplug,
    "tokenizers": with_tokenizers,
    "rustbpe": with_rustbpe,
    "gigatoken": with_gigatoken,
}


def one_turn(name, path, vocab_size):
    texts = pa.ipc.open_file(pa.memory_map(path)).get_batch(0)[0]
    train, fingerprint = TRAINERS[name](texts, int(vocab_size))
    start = time.perf_counter()
    result = train()
    seconds = time.perf_counter() - start
    print(f"\n{json.dumps([seconds, fingerprint(result)])}")


def measure(name, path, vocab_size):
    """Seconds, peak bytes, and a digest of what was learned."""
    command = harness.python_command("benchmarks.training", "--turn", name, path, vocab_size)
    run = harness.run_process(command)
    seconds, learned = json.loads(run.output.splitlines()[-1])
    return seconds, run.peak_total, learned


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--vocab-size", type=int, default=32000)
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    args = parser.parse_args()
    harness.pin(2)
    names = [name for name in TRAINERS if find_spec(name)]
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column, args.megabytes)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "texts.arrow"
            batch = pa.record_batch({"text": texts})
            with pa.ipc.new_file(path, batch.schema) as writer:
                writer.write(batch)
            turns = {name: [] for name in names}
            for name in names * args.rounds:
                turns[name].append(measure(name, path, args.vocab_size))
        best = {name: min(results) for name, results in turns.items()}
        if best["hfplug"][2] != best["tokenizers"][2]:
            sys.exit(f"hfplug and tokenizers learned different merges from {corpus}")
        harness.print_table(
            ["Trainer", "Seconds", "Times tokenizers' speed", "Peak MB"],
            [
                [name, seconds, best["tokenizers"][0] / seconds, peak / harness.MB]
                for name, (seconds, peak, _) in best.items()
            ],
            f"{args.vocab_size:,} tokens from {harness.label(corpus)}",
        )


if __name__ == "__main__":
    one_turn(*sys.argv[2:]) if sys.argv[1:2] == ["--turn"] else main()
