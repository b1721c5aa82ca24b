"""The CPU time that `Dataset.map` takes in the calling process, outside the engine.

Workers cannot take this share, so it bounds the speed on a large machine. It is compared with
`datasets` alone, which maps the same file and writes the same ids from a finished Arrow table.
"""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import datasets
import pyarrow as pa

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fork
from hfplug.backends.native import NativeBackend

OPTIONS = {"batched": True, "new_fingerprint": "ids"}


def cpu_of_map(dataset: Any, function: Any, file: Path, **options: Any) -> float:
    start = time.thread_time()
    dataset.map(function, cache_file_name=str(file), **OPTIONS, **options)
    return time.thread_time() - start


def ours(corpus: Path, tokenizer: Path, file: Path, workers: int) -> float:
    tok = hfplug.Tokenizer.from_file(tokenizer, workers=workers, strict=True)
    function, encode, in_engine = hfplug.tokenize_fn(tok), NativeBackend.encode, [0.0]
    tok._core.scheduler.warm_up()

    def timed(*arguments: Any) -> Any:
        start = time.thread_time()
        rows = encode(*arguments)
        in_engine[0] += time.thread_time() - start
        return rows

    dataset = datasets.Dataset.from_file(str(corpus))
    with patch.object(NativeBackend, "encode", timed):
        return cpu_of_map(dataset, function, file, remove_columns=["text"]) - in_engine[0]


def alone(corpus: Path, finished: Path, file: Path) -> float:
    with pa.ipc.open_stream(pa.OSFile(str(finished))) as reader:
        tables = iter([pa.Table.from_batches([batch]) for batch in reader])
    dataset = datasets.Dataset.from_file(str(corpus)).with_format("arrow")
    return cpu_of_map(dataset, lambda batch: next(tables), file)


def measure(corpus: Path, tokenizer: Path, workers: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "ours.arrow"), Path(folder, "alone.arrow")
        seconds = in_fork(ours, corpus, tokenizer, first, workers)
        floor = in_fork(alone, corpus, first, second)
        mapped = [datasets.Dataset.from_file(str(file)).data.table for file in (first, second)]
        if mapped[0] != mapped[1]:
            raise SystemExit("The two maps wrote different tables.")
        return seconds, floor


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--workers", type=int, default=2, help="processes, with the caller")
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    options = parser.parse_args()
    datasets.disable_progress_bars()
    rows = []
    for path in options.corpora:
        texts = harness.read_corpus(path, options.column, options.megabytes)
        size = harness.text_bytes(texts)
        with tempfile.TemporaryDirectory() as folder:
            corpus = Path(folder, "texts.arrow")
            harness.save_dataset_file(texts, corpus)
            for name in options.tokenizers:
                call = corpus, harness.tokenizer_file(name), options.workers
                rounds = [measure(*call) for _ in range(options.rounds)]
                seconds = [statistics.median(s) * 1e9 / size for s in zip(*rounds, strict=True)]
                ratio = statistics.median(mine / floor for mine, floor in rounds)
                labels = harness.label(name), harness.label(path)
                rows.append([*labels, size // len(texts), *seconds, ratio])
    header = ["tokenizer", "corpus", "bytes a row", "tokenize_fn", "datasets alone", "ratio"]
    harness.print_table(header, rows, "The caller's CPU seconds for each GB, outside the engine")


if __name__ == "__main__":
    main()
