"""The arguments that commands share, and the objects that they name."""

import argparse
import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from hfplug.parallel.tasks.executors import EXECUTORS

if TYPE_CHECKING:
    from hfplug.core import Core
    from hfplug.corpus.read import Corpus, ReadOptions
    from hfplug.corpus.write.stored import StoredOutput
    from hfplug.tokenizer import Tokenizer

NEEDS_TOKENIZER = "Name a tokenizer with --tokenizer. Only an output folder knows its own."


def positive_int(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def output_file(text: str) -> Path:
    """Checked before the work, so that a long run is not lost to a typing mistake."""
    path = Path(text).expanduser()
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}: name a file in a writable folder")
    return path


def check_outputs(outputs: dict[str, Path | None], inputs: list[str]) -> None:
    """Refuse a flag's file if writing it would replace an input, or the file of another flag."""
    taken = {Path(name).expanduser().resolve(): "an input" for name in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        if use := taken.get(path.resolve()):
            raise ValueError(f"{path} is {use}. Choose another name for {flag}.")
        taken[path.resolve()] = f"the file of {flag}"


def _unescaped(text: str) -> str:
    return text.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\r", "\r")


def add_source_arguments(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    """SOURCE... and how to read it. `corpus_from` opens what they name."""
    parser.add_argument(
        "sources",
        nargs=nargs,
        metavar="SOURCE",
        help="a file, folder, glob, URL or hub dataset, or - for standard input",
    )
    add = parser.add_argument_group("reading").add_argument
    add("--column", default="text", metavar="NAME", help="default: text, or else the chats")
    add(
        "--input-format",
        metavar="NAME",
        help="parquet, arrow, jsonl, json, csv, tsv or text (default: by suffix)",
    )
    add("--lines", action="store_true", help="each line of a text file is a document")
    add("--separator", type=_unescaped, metavar="TEXT", help="what stands between documents")
    add("--delimiter", type=_unescaped, metavar="CHAR", help="what stands between CSV cells")
    add("--no-quotes", action="store_true", help="quotes in CSV or TSV cells are plain text")
    add("--field", metavar="KEY", help="the key that holds a JSON file's list of records")
    add("--encoding", default="utf-8", metavar="NAME", help="default: utf-8")
    add("--split", metavar="NAME", help="one split of a dataset (default: all)")
    add("--subset", metavar="NAME", help="the configuration of a hub dataset")
    add("--skip-bad", action="store_true", help="go on past bad records, and report them")
    add(
        "--allow-dropped",
        action="store_true",
        help="accept a chat template that drops a message or a tool call",
    )
    add("--split-turns", action="store_true", help="one row for each assistant turn of a chat")


def add_tokenizer_arguments(
    parser: argparse.ArgumentParser, *, several: bool = False, required: bool = True
) -> None:
    """--tokenizer, a list if `several`, and how to load it. `tokenizer_from` loads one."""
    parser.add_argument(
        "-t",
        "--tokenizer",
        required=required,
        action="append" if several else "store",
        metavar="NAME",
        help="a hub name, folder, tokenizer.json or tiktoken:NAME"
        + "; repeat it to compare" * several,
    )
    add_revision_arguments(parser)
    add_workers_argument(parser)


def add_revision_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--revision", metavar="NAME", help="the tokenizer's branch, tag or commit on the hub")
    add("--subfolder", metavar="PATH", help="the tokenizer's folder within its repository")


def add_workers_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=positive_int, metavar="N", help="processes to use (default: all cores)"
    )


def add_executor_arguments(parser: argparse.ArgumentParser) -> None:
    """--executor and --ray-address. `executor_from` gives the name to run with."""
    add = parser.add_argument_group("clusters").add_argument
    add("--executor", choices=EXECUTORS, help="where the work runs (default: local)")
    add("--ray-address", metavar="ADDRESS", help="default: RAY_ADDRESS, or else a new local Ray")


def executor_from(args: argparse.Namespace) -> str:
    if not args.ray_address:
        return str(args.executor or "local")
    if args.executor == "local":
        raise ValueError("--ray-address needs --executor ray.")
    os.environ["RAY_ADDRESS"] = args.ray_address
    return "ray"


def add_special_tokens_argument(parser: argparse.ArgumentParser) -> None:
    """Sets `args.add_special_tokens`."""
    parser.add_argument(
        "--no-special-tokens",
        dest="add_special_tokens",
        action="store_false",
        help="leave out the special tokens that the tokenizer puts around each document",
    )


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """--json, for `output.print_json`, and --quiet, for `show_progress` in corpus."""
    parser.add_argument("--json", action="store_true", help="print JSON for scripts")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def read_options_from(args: argparse.Namespace) -> "ReadOptions":
    from hfplug.corpus.read import ReadOptions

    names = (field.name for field in fields(ReadOptions))
    return ReadOptions(**{name: getattr(args, name) for name in names if hasattr(args, name)})


def corpus_from(args: argparse.Namespace, *, for_labels: bool = False) -> "Corpus":
    from hfplug.corpus.read.opening import open_locations

    for_labels = for_labels or bool(getattr(args, "return_labels", False))
    return open_locations(args.sources, read_options_from(args), for_labels=for_labels)


def tokenizer_from(name: str, args: argparse.Namespace) -> "Tokenizer":
    from hfplug.tokenizer import Tokenizer

    return Tokenizer.from_pretrained(
        name, revision=args.revision, subfolder=args.subfolder, workers=args.workers
    )


def output_tokenizer_from(
    name: str | None, outputs: dict[str, "StoredOutput"], args: argparse.Namespace
) -> "Core":
    """The tokenizer that wrote the outputs, by that `name` or else by their manifests."""
    from hfplug.corpus.stats.outputs import tokenizer_of
    from hfplug.tokenizer import core_of

    def load(name: str) -> "Core":
        return core_of(tokenizer_from(name, args))

    return tokenizer_of(outputs, load(name) if name else None, load)
