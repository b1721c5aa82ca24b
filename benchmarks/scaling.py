"""Whether time grows in step with the input, and memory stops growing.

time:    one document of 1 MB against one of 10 MB, on one core, in a fresh process
memory:  the private memory of the largest process, mapping a growing share of all the corpora
"""

import argparse
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fresh_process
from benchmarks.harness import MB, print_table

CHECKED_BYTES = 20_000
SHARES = (0.02, 0.2, 0.6, 1)

MAP_PROGRAM = """
import sys, datasets, hfplug
datasets.disable_progress_bars()
dataset = datasets.Dataset.from_file(sys.argv[1])
function = hfplug.tokenize_fn(hfplug.Tokenizer.from_file(sys.argv[2], strict=True), "text")
dataset.map(function, batched=True, remove_columns=["text"], cache_file_name=sys.argv[3])
"""


def documents(corpus: Path, column: str, size: int) -> dict[str, str]:
    """One document of each kind, of `size` bytes."""
    real = "\n".join(harness.read_corpus(corpus, column, 2 * size / MB).to_pylist())
    if len(real.encode()) < 1.9 * size:
        raise SystemExit(f"{corpus} is too small: give a larger corpus, or fewer --megabytes.")
    kinds = {
        "real text": real,
        "one letter": "a" * size,
        "spaces": " " * size,
        "one digit": "7" * size,
        "no space": "".join(real.split()),
        "letters only": re.sub(r"[\W\d_]+", "", real.lower()),
    }
    return {kind: text.encode()[:size].decode(errors="ignore") for kind, text in kinds.items()}


def time_each(tokenizer: Path, texts: dict[str, str]) -> dict[str, float]:
    tok = hfplug.Tokenizer.from_file(tokenizer, workers=1, strict=True)
    tok.encode_batch(["Warm up."])
    return {
        kind: harness.seconds(partial(tok.encode_batch, pa.array([text])))
        for kind, text in texts.items()
    }


def time(corpus: Path, options: argparse.Namespace) -> None:
    sizes = [int(options.megabytes * MB), int(10 * options.megabytes * MB)]
    inputs = [documents(corpus, options.column, size) for size in sizes]
    rows = []
    for tokenizer in options.tokenizers:
        path = harness.tokenizer_file(tokenizer)
        report = hfplug.verify(path, [text[:CHECKED_BYTES] for text in inputs[0].values()])
        if not report.ok:
            raise SystemExit(str(report))
        runs = [
            [in_fresh_process(time_each, path, texts) for texts in inputs]
            for _ in range(options.rounds)
        ]
        for kind in inputs[0]:
            small, large = (min(run[size][kind] for run in runs) for size in range(2))
            speed = sizes[1] / MB / large
            rows.append(
                [harness.label(tokenizer), kind, small * 1e3, large * 1e3, speed, large / small]
            )
    header = ["tokenizer", "text", *(f"{size / MB:g} MB, ms" for size in sizes), "MB/s", "ratio"]
    print_table(header, rows, f"Time, {harness.label(corpus)}")


def memory(options: argparse.Namespace) -> None:
    corpora = [harness.read_corpus(corpus, options.column) for corpus in options.corpora]
    texts = pa.concat_arrays(corpora)
    sizes = [share * harness.text_bytes(texts) / MB for share in SHARES]
    peaks: dict[str, list[float]] = {tokenizer: [] for tokenizer in options.tokenizers}
    for megabytes in sizes:
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, "texts.arrow"), Path(folder, "ids.arrow")
            harness.save_corpus(harness.head(texts, megabytes), source)
            for tokenizer, found in peaks.items():
                path = harness.tokenizer_file(tokenizer)
                hfplug.Tokenizer.from_file(path)  # so that no run builds the tables
                run = harness.run_process([sys.executable, "-c", MAP_PROGRAM, source, path, output])
                found.append(run.peak_private / MB)
                output.unlink()
    rows = [[harness.label(name), *found] for name, found in peaks.items()]
    header = ["tokenizer", *(f"mapping {size:,.0f} MB" for size in sizes)]
    print_table(header, rows, "Private memory of the largest process, MB")


def main() -> None:
    parts = ["time", "memory"]
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--megabytes", type=float, default=1, help="the smaller document")
    options = parser.parse_args()
    if "time" in options.parts:
        for corpus in options.corpora:
            time(corpus, options)
    if "memory" in options.parts:
        memory(options)


if __name__ == "__main__":
    main()
