"""Count the documents, bytes and tokens of a corpus.

examples:
  hfplug count data/*.parquet --tokenizer openai-community/gpt2
"""

import argparse

from hfplug.cli import arguments
from hfplug.cli.output import print_fields, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser)
    arguments.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.progress import show_progress

    corpus = arguments.corpus_from(args)
    tok = arguments.tokenizer_from(args.tokenizer, args.workers)
    totals = {"documents": 0, "bytes": 0, "tokens": 0}
    with show_progress("Counting", corpus.size, quiet=args.quiet) as advance:
        for part in corpus.parts:
            for batch in part.batches(tok._backend, tok._config):
                totals["documents"] += len(batch.texts) - batch.texts.continued
                totals["bytes"] += batch.texts.nbytes
                totals["tokens"] += int(tok._backend.count(batch.texts).sum())
            advance(part.size)
    if args.json:
        print_json(totals)
    else:
        print_fields(totals.items())
    return 0
