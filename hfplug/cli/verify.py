"""Check that hfplug gives the ids of `tokenizers` on a corpus. Exits with 1 if any differ.

It runs at the speed of `tokenizers`, and holds each document whole. An encoding of tiktoken is
compared with tiktoken. A folder or hub model is also compared with AutoTokenizer, if transformers
is installed; that is reported apart, and does not change the exit code.

examples:
  hfplug verify data/*.parquet --tokenizer openai-community/gpt2
  hfplug verify crawl/ -t tokenizer.json --limit 10000 --json
"""

import argparse
from dataclasses import asdict

from hfplug.cli import arguments
from hfplug.cli.output import note, print_fields, print_json

IDS_DIFFER = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser)
    arguments.add_special_tokens_argument(parser)
    parser.add_argument(
        "--limit", type=arguments.positive_int, metavar="N", help="check only the first N documents"
    )
    arguments.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.checking import check_corpus
    from hfplug.corpus.progress import show_progress
    from hfplug.tokenizer import core_of
    from hfplug.verification.comparison import Comparer

    corpus = arguments.corpus_from(args)
    tok = arguments.tokenizer_from(args.tokenizer, args)
    comparer = Comparer(core_of(tok))
    with show_progress("Verifying", corpus.size, quiet=args.quiet) as advance:
        check = check_corpus(corpus, comparer, args.add_special_tokens, args.limit, advance)
    skipped = check.skipped.in_words()
    if skipped:
        note(str(skipped))
    totals = {"documents": comparer.documents, "bytes": check.bytes, "tokens": comparer.tokens}
    if args.json:
        print_json(
            {
                "version": 1,
                "ok": not check.differing,
                **totals,
                "add_special_tokens": args.add_special_tokens,
                "backend": tok.backend,
                "reference": comparer.reference.name,
                "differing": check.differing,
                "mismatches": [{"file": file, **asdict(one)} for file, one in check.mismatches],
                "skipped": asdict(skipped),
                "auto_tokenizer": comparer.auto and asdict(comparer.auto),
            }
        )
    else:
        print_fields(
            [
                *totals.items(),
                ("special tokens", "included" if args.add_special_tokens else "not included"),
                ("backend", tok.backend),
                ("reference", comparer.reference.name),
                ("differing", check.differing),
                *(("mismatch", f"{file}, {one}") for file, one in check.mismatches),
                *([("transformers", str(comparer.auto))] if comparer.auto else []),
            ]
        )
    return IDS_DIFFER if check.differing else 0
