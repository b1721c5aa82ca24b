"""Mix finished outputs by weight into a new, shuffled one, without tokenizing again.

examples:
  hfplug mix tokens/prose=3 tokens/code=1 --output mixed/ --tokens 1e10 --max-epochs 2
  hfplug mix tokens/ -o blocks/ --block-size 4096 --format megatron --seed 7
"""

import argparse
from contextlib import suppress
from inspect import signature

from hfplug.cli import arguments
from hfplug.cli.plan import add_sizing_arguments, count
from hfplug.cli.tokenize import add_block_arguments, add_file_arguments, report


def _weighted(text: str) -> tuple[str, float | None]:
    from hfplug.corpus.write.stored import open_output

    location, _, weight = text.rpartition("=")
    if location and not open_output(text):  # a folder may be named like year=2024
        with suppress(ValueError):
            return location, float(weight[:-1]) / 100 if weight.endswith("%") else float(weight)
    return text, None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="FOLDER[=WEIGHT]",
        help="an output of tokenize, and its share of the tokens (default: by its size)",
    )
    add = parser.add_argument_group("drawing").add_argument
    add("--tokens", type=count, metavar="N", help="default: the most that the weights allow")
    add("--max-epochs", type=float, metavar="N", help="how often a document may come (default: 1)")
    add("--seed", type=int, metavar="N", help="default: 0")
    add_block_arguments(add)
    add_file_arguments(parser)
    add_sizing_arguments(parser)
    arguments.add_workers_argument(parser)
    arguments.add_executor_arguments(parser)
    arguments.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.write.mix import mix

    weights = dict(map(_weighted, args.sources))
    if len(weights) < len(args.sources):
        raise ValueError("A folder is named twice. Name it once, with the sum of its weights.")
    if len({weight is None for weight in weights.values()}) > 1:
        raise ValueError("Give every folder a weight, as in tokens/code=3, or give none.")
    keywords = signature(mix).parameters
    options = {name: v for name, v in vars(args).items() if name in keywords and v is not None}
    options |= {"executor": arguments.executor_from(args), "progress": not args.quiet}
    options["sources"] = list(weights) if None in weights.values() else weights
    report(mix(**options), args.json)
    return 0
