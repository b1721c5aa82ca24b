"""Count the documents, bytes and tokens of a corpus.

examples:
  hfplug count data/*.parquet --tokenizer openai-community/gpt2
  hfplug count stories.txt --separator '<|endoftext|>' -t tokenizer.json --no-special-tokens
  hfplug count s3://bucket/crawl/ -t openai-community/gpt2 --sample 1% --json
  echo 'Hello, world' | hfplug count - -t google-bert/bert-base-uncased
"""

import argparse

from hfplug.cli.arguments import corpus_from
from hfplug.cli.measuring import add_measuring_arguments, measure_from
from hfplug.cli.output import print_fields, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_measuring_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.report.subject import subjects_of
    from hfplug.corpus.report.summary import count_summary

    subjects = subjects_of(measure_from(args, corpus_from(args), totals_only=True, max_files=0))
    if args.json:
        print_json(count_summary(subjects))
        return 0
    special = f"special tokens {'included' if args.add_special_tokens else 'not included'}"
    for index, subject in enumerate(subjects):
        whole = subject.estimate or subject.stats
        tokens = f"{whole.tokens:,} ({special})"
        if subject.estimate:
            low, high = subject.estimate.interval
            tokens = f"{whole.tokens:,} (estimate; 95% interval {low:,} to {high:,}; {special})"
        fields: list[tuple[str, int | str]] = [
            ("tokenizer", subject.name),
            ("documents", whole.documents),
            ("bytes", whole.bytes),
            ("tokens", tokens),
        ]
        if subject.stats.nulls and not subject.estimate:
            fields.append(("null rows", subject.stats.nulls))
        if whole.skipped:
            fields.append(("skipped", whole.skipped.count))
        print(end="\n" * bool(index))
        print_fields(fields)
    return 0
