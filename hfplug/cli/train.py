"""Train a BPE tokenizer on a corpus, and write its tokenizer.json.

examples:
  hfplug train data/*.parquet --vocab-size 32000 --special-token '<|endoftext|>'
  hfplug train notes.txt --lines --like openai-community/gpt2 -o notes/tokenizer.json
"""

import argparse
import os
from pathlib import Path

from hfplug.cli import arguments
from hfplug.cli.output import note, print_fields, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    add = parser.add_argument_group("training").add_argument
    add(
        "--vocab-size",
        type=arguments.positive_int,
        default=32000,
        metavar="N",
        help="tokens in all, with the alphabet and the special ones (default: 32000)",
    )
    add("--like", metavar="NAME", help="keep this BPE tokenizer's pipeline and special tokens")
    add(
        "--special-tokens",
        "--special-token",
        action="extend",
        nargs="+",
        default=[],
        metavar="TEXT",
        help="tokens that take the first ids",
    )
    add("--min-frequency", type=int, default=0, metavar="N", help="merge no rarer pair")
    add(
        "--max-token-length",
        type=arguments.positive_int,
        metavar="N",
        help="keep tokens shorter than this, as tokenizers does",
    )
    parser.add_argument(
        "-o",
        "--output",
        default="tokenizer.json",
        metavar="PATH",
        help="a .json file, or a folder to write tokenizer.json in (default: tokenizer.json)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    arguments.add_revision_arguments(parser)
    arguments.add_workers_argument(parser)
    arguments.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.spec.document import parse
    from hfplug.training.text.trainer import train_bpe

    corpus = arguments.corpus_from(args)
    like = None if args.like is None else arguments.tokenizer_from(args.like, args)
    path = _prepare_output(args.output, args.overwrite)
    arguments.check_outputs({"--output": path}, list(corpus.local_paths))
    tok = train_bpe(
        corpus,
        args.vocab_size,
        like=like,
        special_tokens=args.special_tokens,
        min_frequency=args.min_frequency,
        max_token_length=args.max_token_length,
        workers=args.workers,
        progress=not args.quiet,
    )
    tok.save(path)
    model = parse(path.read_bytes())["model"]
    size, merges = len(model["vocab"]), len(model["merges"])
    if size < args.vocab_size:
        note(f"the text gave only {size:,} tokens: no pair was left that could be merged")
    if args.json:
        print_json({"output": str(path), "vocab_size": size, "merges": merges})
    else:
        print_fields([("output", str(path)), ("vocabulary", size), ("merges", merges)])
    return 0


def _prepare_output(given: str, overwrite: bool) -> Path:
    """Find out before the long work, not after it, whether its result can be written."""
    path = Path(given).expanduser()
    if path.is_dir() or not (path.suffix.lower() == ".json" or path.exists()):
        path /= "tokenizer.json"
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another --output, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"{path} cannot be written. Choose another --output.")
    return path
