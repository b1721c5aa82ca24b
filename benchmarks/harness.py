"""What all benchmarks share: arguments, corpora, taking turns, memory and tables.

Nothing here imports hfplug at module level, so a peer's own interpreter can use it too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MB = 1_000_000


def argument_parser(
    description: str | None,
    *,
    tokenizers: Sequence[str] = ("openai-community/gpt2",),
    corpora: bool = True,
) -> argparse.ArgumentParser:
    """A parser with `corpora` (paths), `tokenizers` (names or paths), `column` and `rounds`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    if corpora:
        add("corpora", nargs="+", type=Path, help="Parquet, JSON Lines or plain text files")
        add("--column", default="text", help="the column that holds the text (default: text)")
    add("-t", "--tokenizers", nargs="+", default=list(tokenizers), help="hub names or files")
    add("--rounds", type=int, default=3, help="turns for each contender")
    return parser


def label(name: str | Path) -> str:
    """A corpus's or a tokenizer's short name, for a table."""
    path = Path(name)
    return path.parent.name if path.name == "tokenizer.json" else path.name.split(".")[0]


def tokenizer_file(name: str | Path) -> Path:
    """The tokenizer.json of a file, a folder or a hub name."""
    path = Path(name)
    if path.exists():
        return path / "tokenizer.json" if path.is_dir() else path
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(str(name), "tokenizer.json"))


def read_corpus(path: Path, column: str = "text", megabytes: float | None = None) -> pa.Array:
    """One string array, cut to `megabytes`. In plain text, a line is a document."""
    if path.suffix == ".parquet":
        from pyarrow import parquet

        texts = parquet.read_table(path, columns=[column])[column]
    elif path.suffix in (".jsonl", ".json"):
        from pyarrow.json import ReadOptions, read_json

        texts = read_json(path, ReadOptions(block_size=64 * MB))[column]
    else:
        texts = pa.chunked_array([path.read_text("utf-8").splitlines()], pa.string())
    texts = texts.cast(pa.string()).combine_chunks()
    return texts if megabytes is None else head(texts, megabytes)


def text_bytes(texts: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(pc.binary_length(texts)).as_py() or 0


def head(texts: pa.Array, megabytes: float) -> pa.Array:
    """The first documents that reach this size. None is repeated, since caches would know it."""
    ends = np.cumsum(pc.binary_length(texts).to_numpy())
    return texts[: int(np.searchsorted(ends, megabytes * MB)) + 1]


def stride_for(texts: pa.Array, megabytes: float) -> int:
    """Every n-th document makes a sample of this size. The start of a sorted corpus is unfair."""
    return max(1, int(text_bytes(texts) / (megabytes * MB)))


def save_corpus(texts: pa.Array, path: Path) -> None:
    """Write Parquet, an Arrow stream or JSON Lines, by the suffix, in groups of about 2 MB."""
    table = pa.table({"text": texts})
    rows = max(1, len(texts) * 2 * MB // text_bytes(texts))
    if path.suffix == ".parquet":
        from pyarrow import parquet

        parquet.write_table(table, path, row_group_size=rows)
    elif path.suffix == ".arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, rows)
    else:
        with path.open("w", encoding="utf-8") as file:
            for batch in table.to_batches(rows):
                file.writelines(json.dumps(r, ensure_ascii=False) + "\n" for r in batch.to_pylist())


def save_dataset_file(texts: pa.Array, path: Path) -> None:
    """Write what `load_dataset` keeps in its cache: an Arrow stream in batches of 1000 rows."""
    table = pa.table({"text": texts})
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 1000)


def warm_up(encode: Callable[[pa.Array], object], *, starts_workers: bool = False) -> None:
    """Finish lazy imports and start threads or workers, while teaching a cache only one word."""
    texts = pa.array([" the" * 250] * 1000)
    if starts_workers:  # hfplug starts them in the background, once it has had enough text
        encode(pa.concat_arrays([texts] * 3))
        time.sleep(1)
    encode(texts)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def take_turns(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round. Turns spread the machine's drift over all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(seconds(job))
    return times


def pin(cores: int) -> None:
    """Keep this process, and what it starts from now on, to that many cores where the OS can."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    peak_private: int  # bytes, in the largest process; mapped files do not count
    peak_total: int  # the same, in all the processes together


def run_process(command: Sequence[str | Path], **options: Any) -> Run:
    """Run a command to its end, and sample the memory of all its processes. Needs Linux."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, **options)
        peak = total = 0
        while process.poll() is None:
            sizes = list(map(private_bytes, process_tree(process.pid)))
            peak, total = max(peak, *sizes), max(total, sum(sizes))
            time.sleep(0.01)
        elapsed = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Run(elapsed, output.read(), peak, total)


def python_command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def process_tree(pid: int) -> list[int]:
    try:
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        lists = []
    return [pid, *(p for child in " ".join(lists).split() for p in process_tree(int(child)))]


def private_bytes(pid: int) -> int:
    """A process's resident memory, less the files that it maps."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:  # it has just ended
        return 0
    kinds = ("RssAnon", "RssShmem")
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(kinds))


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a Markdown table. Floats get three significant digits, or more if they are whole."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n" if title else "")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
