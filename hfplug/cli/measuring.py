"""What `count` and `stats` share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from hfplug.cli import arguments
from hfplug.cli.output import note
from hfplug.corpus.names import MANIFEST
from hfplug.parallel.tasks.executors import executor_named

if TYPE_CHECKING:
    from hfplug.corpus.stats.collectors import StatsOptions
    from hfplug.corpus.stats.estimate import RatioEstimate
    from hfplug.corpus.stats.figures import Figures
    from hfplug.corpus.write.stored import StoredOutput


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
    arguments.add_tokenizer_arguments(parser, several=True, required=False)
    arguments.add_special_tokens_argument(parser)
    add = parser.add_argument
    add("--sample", type=_share, metavar="SHARE", help="estimate from this share of the documents")
    add("--seed", type=int, default=0, metavar="N", help="chooses the sample (default: 0)")
    arguments.add_executor_arguments(parser)
    arguments.add_output_arguments(parser)


def measure_from(
    args: argparse.Namespace, *, totals_only: bool, max_files: int, writes: dict[str, Path | None]
) -> "dict[str, Figures | RatioEstimate]":
    """`writes` has the files that the command will write, by their flags."""
    from hfplug.corpus.stats.collectors import StatsOptions
    from hfplug.corpus.stats.measuring import measure
    from hfplug.corpus.stats.outputs import open_outputs
    from hfplug.tokenizer import core_of

    totals_only = totals_only and args.sample is None
    options = StatsOptions(args.add_special_tokens, totals_only, args.sample, args.seed, max_files)
    reading = arguments.read_options_from(args)
    if outputs := open_outputs(args.sources, reading, has_tokenizer=bool(args.tokenizer)):
        stored = [os.path.join(name, MANIFEST) for name in outputs]
        stored += [os.path.join(n, f) for n, o in outputs.items() for s in o.files for f in s.files]
        arguments.check_outputs(writes, stored + (args.tokenizer or []))
        return _measure_outputs(args, outputs, options, reading.group_by)
    if not args.tokenizer:
        raise ValueError(arguments.NEEDS_TOKENIZER)
    corpus = arguments.corpus_from(args)
    arguments.check_outputs(writes, corpus.local_paths + args.tokenizer)
    run = executor_named(arguments.executor_from(args), for_stream=corpus.is_stream)
    tokenizers = {name: core_of(arguments.tokenizer_from(name, args)) for name in args.tokenizer}
    results = measure(corpus, tokenizers, options, workers=args.workers, quiet=args.quiet, run=run)
    if not results[args.tokenizer[0]].documents:
        note("warning: the sources hold no documents")
    for skipped in dict.fromkeys(one.skipped for one in results.values() if one.skipped):
        note(str(skipped))
    return results


def _measure_outputs(
    args: argparse.Namespace,
    outputs: dict[str, "StoredOutput"],
    options: "StatsOptions",
    group_by: str | None,
) -> "dict[str, Figures | RatioEstimate]":
    from hfplug.corpus.stats.outputs import measure_outputs

    name, *others = args.tokenizer or [None]
    if others:
        raise ValueError("An output holds the ids of one tokenizer. Give that one, or none.")
    needs_tokenizer = name or not options.totals_only
    core = arguments.output_tokenizer_from(name, outputs, args) if needs_tokenizer else None
    figures = measure_outputs(
        outputs,
        None if options.totals_only else core,
        options,
        group_by,
        workers=args.workers,
        quiet=args.quiet,
        run=executor_named(arguments.executor_from(args)),
    )
    return {name or figures.vocabulary.name: figures}
