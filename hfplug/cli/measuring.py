"""What `count` and `stats` share."""

import argparse
from typing import TYPE_CHECKING

from hfplug.cli import arguments
from hfplug.cli.output import note
from hfplug.parallel.tasks.executors import executor_named

if TYPE_CHECKING:
    from hfplug.corpus.read import Corpus
    from hfplug.corpus.stats.estimate import RatioEstimate
    from hfplug.corpus.stats.figures import Figures


def _share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.01 or 1%, not {text!r}")
    return share


def add_measuring_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser, several=True)
    arguments.add_special_tokens_argument(parser)
    add = parser.add_argument
    add("--sample", type=_share, metavar="SHARE", help="estimate from this share of the documents")
    add("--seed", type=int, default=0, metavar="N", help="chooses the sample (default: 0)")
    arguments.add_executor_arguments(parser)
    arguments.add_output_arguments(parser)


def measure_from(
    args: argparse.Namespace, corpus: "Corpus", *, totals_only: bool, max_files: int
) -> "dict[str, Figures | RatioEstimate]":
    from hfplug.corpus.stats.collectors import StatsOptions
    from hfplug.corpus.stats.measuring import measure
    from hfplug.tokenizer import core_of

    run = executor_named(arguments.executor_from(args), for_stream=corpus.is_stream)
    tokenizers = {name: core_of(arguments.tokenizer_from(name, args)) for name in args.tokenizer}
    totals_only = totals_only and args.sample is None
    options = StatsOptions(args.add_special_tokens, totals_only, args.sample, args.seed, max_files)
    results = measure(corpus, tokenizers, options, workers=args.workers, quiet=args.quiet, run=run)
    if not results[args.tokenizer[0]].documents:
        note("warning: the sources hold no documents")
    for skipped in dict.fromkeys(one.skipped for one in results.values() if one.skipped):
        note(str(skipped))
    return results
