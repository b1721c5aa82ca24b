"""Tokenize a corpus into a trainer's files. Run it again to resume.

examples:
  hfplug tokenize data/ --tokenizer openai-community/gpt2 --output tokens/
  hfplug tokenize train.jsonl -t tokenizer.json -o tokens/ --format megatron --merge
  hfplug tokenize data/ -t tokenizer.json -o tokens/ --block-size 2048 --shuffle --validation 0.01
  hfplug tokenize data/ -t tokenizer.json -o s3://bucket/tokens --update
  hfplug tokenize data/ -t tokenizer.json -o tokens/ --rank $SLURM_ARRAY_TASK_ID --world-size 64
  hfplug tokenize data/ -t tokenizer.json -o /shared/tokens --executor ray --ray-address auto
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from inspect import signature
from typing import TYPE_CHECKING

from hfplug.cli import arguments
from hfplug.cli.output import note, print_fields, print_json
from hfplug.cli.plan import add_sizing_arguments
from hfplug.corpus.names import SUFFIXES

if TYPE_CHECKING:
    from hfplug.corpus.write.result import Output

_MESSAGES_SHOWN = 10
_SOURCES_SHOWN = 20


def _token(text: str) -> str | int:
    return int(text[1:]) if text.startswith("#") and text[1:].isdecimal() else text


def add_file_arguments(parser: argparse.ArgumentParser) -> Callable[..., object]:
    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", required=True, metavar="DIR", help="the folder or URL to write or resume")
    add("--format", type=str.lower, choices=SUFFIXES, default="parquet", help="default: parquet")
    add(
        "--append-eos",
        action=argparse.BooleanOptionalAction,
        help="end each document with the end-of-text id (default: yes, but not in plain parquet)",
    )
    add(
        "--eos-token",
        type=_token,
        metavar="TEXT",
        help="the end-of-text token, or its id as '#50256' (default: the tokenizer's)",
    )
    add("--id-bytes", type=int, choices=(2, 4), help="default: by the size of the vocabulary")
    add("--compression", type=str.lower, choices=("zstd", "none"), help="default: zstd in parquet")
    add("--merge", action="store_true", help="join the shards into one when all are written")
    add("--overwrite", action="store_true", help="replace output from other sources or options")
    return add


def add_block_arguments(add: Callable[..., object]) -> None:
    add(
        "--block-size",
        type=arguments.positive_int,
        metavar="N",
        help="write blocks of N ids in place of documents; chats with labels stay whole",
    )
    add(
        "--overflow",
        type=str.lower,
        choices=("error", "drop", "truncate", "split"),
        help="what becomes of a row that is too long (default: error)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser)
    arguments.add_special_tokens_argument(parser)
    parser.add_argument(
        "--split-special-tokens",
        action=argparse.BooleanOptionalAction,
        help="encode a special token that a text quotes as ordinary text",
    )
    add = add_file_arguments(parser)
    add("--update", action="store_true", help="add the files that are new since the last run")
    add = parser.add_argument_group("rows").add_argument
    add("--keep", action="append", metavar="COLUMN", help="copy it into parquet; may be repeated")
    add(
        "--labels",
        dest="return_labels",
        action=argparse.BooleanOptionalAction,
        help="in parquet, add labels on the assistant's turns (default: only on completions)",
    )
    add("--drop-unlabeled", action="store_true", help="leave out the rows without a label")
    add("--min-tokens", type=int, metavar="N", help="leave out shorter documents")
    add("--max-length", type=arguments.positive_int, metavar="N", help="see --overflow")
    add_block_arguments(add)
    add("--shuffle", action="store_true", help="shuffle the documents over the whole corpus")
    add("--seed", type=int, metavar="N", help="for --shuffle (default: 0)")
    add("--validation", type=float, metavar="SHARE", help="hold out this share, such as 0.01")
    add_sizing_arguments(parser)
    add = parser.add_argument_group("job arrays").add_argument
    add("--plan", metavar="FILE", help="follow this plan, and stop if the sources do not match it")
    add("--rank", type=int, metavar="N", help="this job's number, from 0")
    add("--world-size", type=arguments.positive_int, metavar="N", help="the number of jobs")
    arguments.add_executor_arguments(parser)
    arguments.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.write.run import tokenize

    if (args.rank is None) != (args.world_size is None):
        raise ValueError("Give both --rank and --world-size, or neither.")
    # A flag has the name of its keyword.
    keywords = signature(tokenize).parameters
    options = {name: v for name, v in vars(args).items() if name in keywords and v is not None}
    options |= {"executor": arguments.executor_from(args), "progress": not args.quiet}
    corpus, tok = arguments.corpus_from(args), args.tokenizer
    if args.revision or args.subfolder:  # then its name alone would not tell which it was
        tok = arguments.tokenizer_from(tok, args)
    output = tokenize(corpus, tok, **options)
    report(output, args.json)
    return 0


def report(output: "Output", as_json: bool) -> None:
    for message in output.messages[:_MESSAGES_SHOWN]:
        note(f"skipped {message}")
    if output.skipped:
        note(f"skipped {output.skipped:,} bad record(s) in all; the manifest has them by shard")
    if output.complete and not output.documents:
        rest = " but those that were left out" if output.too_short or output.too_long else ""
        note(f"warning: the sources hold no documents{rest}")
    if output.nulls:
        note(f"{output.nulls:,} null row(s) became empty documents")
    if as_json:
        paths = {"folder": str(output.folder), "files": list(map(str, output.files))}
        print_json(asdict(output) | paths)
        return
    rows: list[tuple[str, int | str]] = []
    if output.blocks is not None:
        rows += [("blocks", output.blocks)]
    if output.blocks is not None or output.dropped:
        rows += [("tokens dropped", output.dropped)]
    counts = {
        "too short, left out": output.too_short,
        "too long": output.too_long,
        "rows without a label": output.unlabeled,
    }
    rows += [(label, count) for label, count in counts.items() if count]
    if documents := output.validation_documents:
        rows += [
            ("for validation", f"{documents:,} documents, {output.validation_tokens:,} tokens")
        ]
    sources = output.sources or {}
    for name, totals in sources.items():
        epochs = f", {totals['epochs']:.3g} epochs" if "epochs" in totals else ""
        if epochs or 1 < len(sources) <= _SOURCES_SHOWN:
            counted = f"{totals['documents']:,} documents, {totals['tokens']:,} tokens"
            rows += [("source", f"{name}: {counted}{epochs}")]
    print_fields(
        [
            ("documents", output.documents),
            *([("bytes", output.bytes)] if output.bytes or not output.tokens else []),
            ("tokens", output.tokens),
            *rows,
            ("id width", f"{output.id_bytes} bytes"),
            ("end-of-text id", "not appended" if output.eos_id is None else str(output.eos_id)),
            ("shards", f"{output.shards:,} ({output.written:,} written by this run)"),
            ("folder", str(output.folder)),
            ("complete", "yes" if output.complete else "not yet: these figures are this rank's"),
            *(("note", text) for text in output.notes),
        ]
    )
