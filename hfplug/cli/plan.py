"""Divide a corpus into shards, from its files or from its totals alone.

examples:
  hfplug plan data/*.parquet --target-bytes 256MiB --output plan.json
  hfplug plan --total-bytes 10TB --total-examples 4e9 --json
"""

import argparse
import re
from fractions import Fraction

from hfplug.cli import arguments
from hfplug.cli.output import print_fields, print_json
from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES

_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?(?:e\d{1,2})?) *(?:([kmgtp])(i?))?b?")


def amount(text: str) -> int:
    """A whole number, also as 4e9, 1,000, 1.5GB or 64MiB."""
    found = _AMOUNT.fullmatch(re.sub(r"[,_](?=\d{3}(?!\d))", "", text.strip().lower()))
    if not found:
        raise argparse.ArgumentTypeError(f"expected a number such as 4e9 or 64MiB, not {text!r}")
    number, prefix, binary = found.groups()
    power = " kmgtp".index(prefix or " ")
    return int(Fraction(number) * (1024 if binary else 1000) ** power)


def count(text: str) -> int:
    if text.strip().lower().endswith("b"):
        raise argparse.ArgumentTypeError(f"{text!r} reads as bytes; write a billion as 1e9")
    return amount(text)


def add_sizing_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("shards").add_argument
    add("--target-bytes", type=amount, default=TARGET_BYTES, metavar="SIZE", help="default: 64MiB")
    add("--min-shards", type=int, default=1, metavar="N", help="default: 1")
    add("--max-shards", type=int, default=MAX_SHARDS, metavar="N", help=f"default: {MAX_SHARDS}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser, "*")
    add_sizing_arguments(parser)
    add = parser.add_argument_group("totals, in place of a source").add_argument
    add("--total-bytes", type=amount, metavar="SIZE")
    add("--total-examples", type=count, metavar="N")
    add("--total-tokens", type=count, metavar="N")
    add("--dataset", metavar="NAME", help="a name for the corpus, from which shard ids derive")
    parser.add_argument(
        "-o", "--output", type=arguments.output_file, metavar="FILE", help="save the plan as JSON"
    )
    parser.add_argument("--json", action="store_true", help="print the whole plan as JSON")


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.plan.planning import plan_shards

    if not args.sources and {args.total_bytes, args.total_examples, args.total_tokens} == {None}:
        raise ValueError("Give a SOURCE, or --total-bytes, --total-tokens or --total-examples.")
    corpus = arguments.corpus_from(args) if args.sources else None
    if corpus is not None:
        arguments.check_outputs({"--output": args.output}, corpus.local_paths)
    plan = plan_shards(
        corpus,
        total_bytes=args.total_bytes,
        total_examples=args.total_examples,
        total_tokens=args.total_tokens,
        dataset=args.dataset,
        target_bytes=args.target_bytes,
        min_shards=args.min_shards,
        max_shards=args.max_shards,
    )
    if args.output:
        plan.save(args.output)
    if args.json:
        print_json(plan.to_dict())
        return 0
    sizes = [shard.bytes for shard in plan.shards]
    print_fields(
        [
            ("shards", len(sizes)),
            ("examples", "not known" if plan.total_examples is None else plan.total_examples),
            ("tokens", "not known" if plan.total_tokens is None else plan.total_tokens),
            ("bytes", plan.total_bytes),
            ("bytes a shard", f"{min(sizes):,} to {max(sizes):,}"),
        ]
    )
    return 0
