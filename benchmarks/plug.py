"""What `plug` and `pack_fn` save in an ordinary transformers program.

    python -m benchmarks.plug prose.parquet -t openai-community/gpt2 --jobs lambda sentence

lambda    ds.map(lambda b: tokenizer(b["text"]), batched=True)
offsets   the same, with return_offsets_mapping=True
labels    a function that reads the ids and copies them to "labels"
pack      pack_fn, against tokenizing and then `group_texts`
sentence  one call on one sentence
tokens    tokenizer.tokenize on one sentence

Each timing is a first pass in a fresh process, on the same text. A map writes a cache file. Loading
is not timed, but starting workers and the map's fingerprint are. transformers runs once, between
our rounds, of which the median counts. Its output must equal ours before any time is reported.
"""

import re
import statistics
import tempfile
import time
from itertools import chain, product
from pathlib import Path

import datasets
import pyarrow as pa
import transformers
import xxhash

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fork

BLOCK_SIZE = 1024
SENTENCES = 5000
CALLS = {
    "sentence": lambda tokenizer, text: tokenizer(text)["input_ids"],
    "tokens": lambda tokenizer, text: tokenizer.tokenize(text),
}


def map_lambda(tokenizer, ds, **options):
    return ds.map(lambda batch: tokenizer(batch["text"], **options), batched=True)


def map_labels(tokenizer, ds):
    def prepare(batch):
        result = tokenizer(batch["text"])
        result["labels"] = result["input_ids"]
        return result

    return ds.map(prepare, batched=True)


def tokenize_and_group(tokenizer, ds):
    end = end_of_text(tokenizer)

    def group_texts(batch):
        rows = (row if row[-1:] == [end] else [*row, end] for row in batch["input_ids"])
        ids = list(chain.from_iterable(rows))
        starts = range(0, len(ids) - BLOCK_SIZE + 1, BLOCK_SIZE)
        blocks = [ids[start : start + BLOCK_SIZE] for start in starts]
        return {"input_ids": blocks, "attention_mask": [[1] * BLOCK_SIZE for _ in blocks]}

    tokenized = map_lambda(tokenizer, ds)
    return tokenized.map(group_texts, batched=True, remove_columns=tokenized.column_names)


def end_of_text(tokenizer):
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id


def mapper(job, tokenizer, ours):
    """The job, as a function of the dataset."""
    if job == "lambda":
        return lambda ds: map_lambda(tokenizer, ds)
    if job == "offsets":
        return lambda ds: map_lambda(tokenizer, ds, return_offsets_mapping=True)
    if job == "labels":
        return lambda ds: map_labels(tokenizer, ds)
    if not ours:
        return lambda ds: tokenize_and_group(tokenizer, ds)
    pack = hfplug.pack_fn(tokenizer, block_size=BLOCK_SIZE, eos_token=end_of_text(tokenizer))
    return lambda ds: ds.map(pack, batched=True, remove_columns=["text"])


def checksum(table):
    """Of the types and values of the columns of lists, however they are chunked."""
    digest = xxhash.xxh3_64(str(table.schema.remove_metadata()).encode())
    for column in table.columns:
        if pa.types.is_list(column.type):
            values = column.combine_chunks()
            while pa.types.is_list(values.type):
                digest.update(values.value_lengths().to_numpy())
                values = values.flatten()
            digest.update(values.to_numpy())
    return digest.hexdigest()


def sentences_of(texts, count):
    """Distinct sentences of 20 to 300 characters, taken evenly from the corpus."""
    documents = texts.to_pylist()[:: max(len(texts) // count, 1)]
    parts = chain.from_iterable(re.split(r"(?<=[.!?])\s+", text) for text in documents)
    found = list(dict.fromkeys(" ".join(part.split()) for part in parts if 20 <= len(part) <= 300))
    return found[:: max(len(found) // count, 1)][:count]


def first_pass(corpus, name, job, ours, arguments):
    """The speed in MB/s, or for single calls in thousands a second, and a digest of the output."""
    texts = harness.read_corpus(corpus, arguments.column, arguments.megabytes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer = hfplug.plug(tokenizer) if ours else tokenizer
    if job in CALLS:
        sentences = sentences_of(texts, SENTENCES)
        CALLS[job](tokenizer, "the")
        start = time.perf_counter()
        output = [CALLS[job](tokenizer, sentence) for sentence in sentences]
        return len(sentences) / 1000 / (time.perf_counter() - start), output
    with tempfile.TemporaryDirectory() as folder:
        harness.save_dataset_file(texts, file := Path(folder, "texts.arrow"))
        run, ds = mapper(job, tokenizer, ours), datasets.Dataset.from_file(str(file))
        datasets.Dataset.from_dict({"text": ["the"]}).map(lambda batch: batch, batched=True)
        start = time.perf_counter()
        mapped = run(ds)
        speed = harness.text_bytes(texts) / harness.MB / (time.perf_counter() - start)
        return speed, checksum(mapped.data.table)


def compare(corpus, name, job, arguments):
    """One row of the table."""
    turns = [True] * arguments.rounds
    turns.insert(middle := (arguments.rounds + 1) // 2, False)
    results = [in_fork(first_pass, corpus, name, job, ours, arguments) for ours in turns]
    theirs, expected = results.pop(middle)
    if any(output != expected for _, output in results):
        raise SystemExit(f"{name}, {job}: the output differs from that of transformers")
    ours = statistics.median(speed for speed, _ in results)
    unit = "1000 calls/s" if job in CALLS else "MB/s"
    each = " ".join(harness.cell(speed / theirs) for speed, _ in results)
    return [
        harness.label(corpus),
        harness.label(name),
        job,
        unit,
        theirs,
        ours,
        ours / theirs,
        each,
    ]


def main():
    parser = harness.argument_parser(__doc__)
    jobs = ["lambda", "offsets", "labels", "pack", *CALLS]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    arguments = parser.parse_args()
    harness.pin(2)
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    transformers.AutoTokenizer  # noqa: B018 - imported once here, and not in every fork
    rows = []
    for case in product(arguments.corpora, arguments.tokenizers, arguments.jobs):
        rows.append(compare(*case, arguments))
        harness.note(" ".join(map(harness.cell, rows[-1])))
    header = ["Corpus", "Tokenizer", "Job", "Unit", "transformers", "hfplug", "Ratio", "Each round"]
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
