"""Tokenize a corpus into a trainer's files. Run it again to resume.

examples:
  hfplug tokenize data/ --tokenizer openai-community/gpt2 --output tokens/
  hfplug tokenize train.jsonl -t tokenizer.json -o tokens/ --format megatron --merge
  hfplug tokenize data/ -t tokenizer.json -o tokens/ --block-size 2048 --shuffle --validation 0.01
  hfplug tokenize data/ -t tokenizer.json -o tokens/ --rank $SLURM_ARRAY_TASK_ID --world-size 64
  hfplug tokenize data/ -t tokenizer.json -o /shared/tokens --executor ray --ray-address auto
"""

import argparse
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser)
    arguments.add_special_tokens_argument(parser)
    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", required=True, metavar="DIR", help="the folder to write or resume")
    add("--format", type=str.lower, choices=SUFFIXES, default="parquet", help="default: parquet")
    add(
        "--append-eos",
        action=argparse.BooleanOptionalAction,
        help="end each document with the end-of-text id (default: yes, but not in plain parquet)",
    )
    add("--eos-token", metavar="TEXT", help="the end-of-text token (default: the tokenizer's)")
    add("--id-bytes", type=int, choices=(2, 4), help="default: by the size of the vocabulary")
    add("--compression", type=str.lower, choices=("zstd", "none"), help="default: zstd in parquet")
    add("--merge", action="store_true", help="join the shards into one when all are written")
    add("--overwrite", action="store_true", help="replace output from other sources or options")
    add = parser.add_argument_group("rows").add_argument
    add(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="copy it into parquet; may be repeated",
    )
    add(
        "--labels",
        dest="return_labels",
        action="store_true",
        help="for chats in parquet, add labels on the assistant's turns",
    )
    add(
        "--block-size",
        type=arguments.positive_int,
        metavar="N",
        help="write blocks of N ids in place of documents",
    )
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
    _report(output, args.json)
    return 0


def _report(output: "Output", as_json: bool) -> None:
    for message in output.messages[:_MESSAGES_SHOWN]:
        note(f"skipped {message}")
    if output.skipped:
        note(f"skipped {output.skipped:,} bad record(s) in all; the manifest has them by shard")
    if output.complete and not output.documents:
        note("warning: the sources hold no documents")
    if output.nulls:
        note(f"{output.nulls:,} null row(s) became empty documents")
    if as_json:
        paths = {"folder": str(output.folder), "files": list(map(str, output.files))}
        print_json(asdict(output) | paths)
        return
    rows: list[tuple[str, int | str]] = []
    if output.blocks is not None:
        rows += [("blocks", output.blocks), ("tokens dropped", output.dropped)]
    if documents := output.validation_documents:
        rows += [
            ("for validation", f"{documents:,} documents, {output.validation_tokens:,} tokens")
        ]
    print_fields(
        [
            ("documents", output.documents),
            ("bytes", output.bytes),
            ("tokens", output.tokens),
            *rows,
            ("id width", f"{output.id_bytes} bytes"),
            ("end-of-text id", "not appended" if output.eos_id is None else str(output.eos_id)),
            ("shards", f"{output.shards:,} ({output.written:,} written by this run)"),
            ("folder", str(output.folder)),
            ("complete", "yes" if output.complete else "not yet: these figures are this rank's"),
        ]
    )
