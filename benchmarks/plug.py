"""What `plug` and `pack_fn` save in an ordinary transformers program.

    python -m benchmarks.plug prose.parquet -t openai-community/gpt2 --jobs lambda sentence

lambda    ds.map(lambda b: tokenizer(b["text"]), batched=True)
offsets   the same, with return_offsets_mapping=True
pack      pack_fn, against tokenizing and then `group_texts`
sentence  one call on one sentence

A map's time includes its fingerprint. transformers maps the corpus once, between our first pass
and our warm ones, and its output must equal ours before any time is reported.
"""

import re
import time
from itertools import chain, product

import datasets
import transformers

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fresh_process

BLOCK_SIZE = 1024
SENTENCES = 5000


def map_lambda(tokenizer, ds, **options):
    return ds.map(lambda batch: tokenizer(batch["text"], **options), batched=True)


def map_offsets(tokenizer, ds):
    return map_lambda(tokenizer, ds, return_offsets_mapping=True)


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


def contenders(job, tokenizer):
    """transformers' way and ours, each a function of the dataset."""
    if job == "pack":
        pack = hfplug.pack_fn(tokenizer, block_size=BLOCK_SIZE, eos_token=end_of_text(tokenizer))
        return (
            lambda ds: tokenize_and_group(tokenizer, ds),
            lambda ds: ds.map(pack, batched=True, remove_columns=["text"]),
        )
    run = map_lambda if job == "lambda" else map_offsets
    plugged = hfplug.plug(tokenizer)
    return lambda ds: run(tokenizer, ds), lambda ds: run(plugged, ds)


def timed(job, *arguments):
    start = time.perf_counter()
    result = job(*arguments)
    return time.perf_counter() - start, result


def compare_maps(job, tokenizer, ds, rounds):
    theirs, ours = contenders(job, tokenizer)
    first, actual = timed(ours, ds)
    baseline, expected = timed(theirs, ds)
    if not actual.data.table.equals(expected.data.table):
        raise SystemExit(f"{job}: the output differs from that of transformers")
    del actual, expected
    return baseline, first, min(timed(ours, ds)[0] for _ in range(rounds))


def compare_calls(tokenizer, sentences, rounds):
    """Seconds for one call."""

    def call_each(contender):
        return [contender(sentence)["input_ids"] for sentence in sentences]

    plugged = hfplug.plug(tokenizer)
    first, actual = timed(call_each, plugged)
    if actual != call_each(tokenizer):
        raise SystemExit("sentence: the ids differ from those of transformers")
    jobs = {"theirs": lambda: call_each(tokenizer), "ours": lambda: call_each(plugged)}
    times = harness.take_turns(jobs, rounds)
    return [
        seconds / len(sentences) for seconds in (min(times["theirs"]), first, min(times["ours"]))
    ]


def sentences_of(texts, count):
    """Sentences of 20 to 300 characters, taken evenly from the corpus."""
    documents = texts.to_pylist()[:: max(len(texts) // count, 1)]
    parts = chain.from_iterable(re.split(r"(?<=[.!?])\s+", text) for text in documents)
    found = [" ".join(part.split()) for part in parts if 20 <= len(part) <= 300]
    return found[:: max(len(found) // count, 1)][:count]


def measure(corpus, name, job, arguments):
    """One row of the table."""
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    texts = harness.read_corpus(corpus, arguments.column, arguments.megabytes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if job == "sentence":
        times = compare_calls(tokenizer, sentences_of(texts, SENTENCES), arguments.rounds)
        figures = ["µs a call", *(seconds * 1e6 for seconds in times)]
    else:
        ds = datasets.Dataset.from_dict({"text": texts})
        times = compare_maps(job, tokenizer, ds, arguments.rounds)
        megabytes = harness.text_bytes(texts) / harness.MB
        figures = ["MB/s", *(megabytes / seconds for seconds in times)]
    ratios = [times[0] / seconds for seconds in times[1:]]
    return [harness.label(corpus), harness.label(name), job, *figures, *ratios]


def main():
    parser = harness.argument_parser(__doc__)
    jobs = ["lambda", "offsets", "pack", "sentence"]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    arguments = parser.parse_args()
    cases = product(arguments.corpora, arguments.tokenizers, arguments.jobs)
    # A process keeps its engines warm, so each first pass needs a new one.
    rows = [in_fresh_process(measure, *case, arguments) for case in cases]
    header = ["Corpus", "Tokenizer", "Job", "Unit", "transformers", "First pass", "Warm"]
    harness.print_table([*header, "Ratio, first", "Ratio, warm"], rows)


if __name__ == "__main__":
    main()
