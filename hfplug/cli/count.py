"""Count the documents, bytes and tokens of a corpus.

examples:
  hfplug count data/*.parquet --tokenizer openai-community/gpt2
  hfplug count stories.txt --separator '<|endoftext|>' -t tokenizer.json --no-special-tokens
  hfplug count s3://bucket/crawl/ -t openai-community/gpt2 --sample 1% --json
  hfplug count prose/ code/ -t openai-community/gpt2    # with the totals of each
  echo 'Hello, world' | hfplug count - -t google-bert/bert-base-uncased
"""

import argparse
import sys

from hfplug.cli.measuring import add_measuring_arguments, measure_from
from hfplug.cli.output import print_fields, print_json

add_arguments = add_measuring_arguments


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.report.measurement import measurements_of
    from hfplug.corpus.report.summary import count_summary

    # An estimate has no totals for each source, and all figures of each file would cost time.
    most = 0 if args.sample else sys.maxsize
    results = measurements_of(measure_from(args, totals_only=True, max_files=most, writes={}))
    if args.json:
        print_json(count_summary(results))
        return 0
    special = f"special tokens {'included' if args.add_special_tokens else 'not included'}"
    for index, result in enumerate(results):
        whole = result.estimate or result.figures
        tokens = f"{whole.tokens:,} ({special})"
        if result.estimate:
            low, high = result.estimate.interval
            tokens = f"{whole.tokens:,} (estimate; 95% interval {low:,} to {high:,}; {special})"
        fields: list[tuple[str, int | str]] = [
            ("tokenizer", result.name),
            ("documents", whole.documents),
            ("bytes", whole.bytes),
            ("tokens", tokens),
        ]
        if result.figures.nulls and not result.estimate:
            fields.append(("null rows", result.figures.nulls))
        if whole.skipped:
            fields.append(("skipped", whole.skipped.count))
        print(end="\n" * bool(index))
        print_fields(fields)
        if len(result.figures.by_source) > 1 and not result.estimate:
            from hfplug.corpus.report.terminal import print_sources  # rich is slow to import

            print_sources(result.figures)
    return 0
