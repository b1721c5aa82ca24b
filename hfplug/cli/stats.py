"""Measure a corpus: lengths, truncation and padding, token frequencies, and groups.

examples:
  hfplug stats data/*.parquet --tokenizer openai-community/gpt2 --max-length 1024
  hfplug stats wiki.jsonl.zst --group-by language --report report.html \\
      -t openai-community/gpt2 -t FacebookAI/xlm-roberta-base
  hfplug stats chats.jsonl --column messages -t HuggingFaceTB/SmolLM2-135M-Instruct --json
  hfplug stats tokens/    # the output of hfplug tokenize
"""

import argparse

from hfplug.cli.arguments import output_file, positive_int
from hfplug.cli.measuring import add_measuring_arguments, measure_from
from hfplug.cli.output import note, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_measuring_arguments(parser)
    add = parser.add_argument
    add("--group-by", metavar="COLUMN", help="also measure each value of this column apart")
    add(
        "--max-length",
        type=positive_int,
        action="append",
        default=[],
        metavar="N",
        help="show the cost of this length; repeat it for several (default: powers of two)",
    )
    add(
        "--max-files",
        type=positive_int,
        default=200,
        metavar="N",
        help="measure this many files apart, and the rest together (default: 200)",
    )
    add("--report", type=output_file, metavar="FILE.html", help="write a page with plots")
    add("--save", type=output_file, metavar="FILE.json", help="write all for hfplug.load_stats")


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.report.measurement import measurements_of
    from hfplug.corpus.stats.storage import to_json

    writes = {"--report": args.report, "--save": args.save}
    results = measure_from(args, totals_only=False, max_files=args.max_files, writes=writes)
    result = results if len(results) > 1 else next(iter(results.values()))
    if args.save:
        args.save.write_text(to_json(result), "utf-8")
    if args.report:
        from hfplug.corpus.report.page import render_page

        args.report.write_text(render_page(result, args.max_length), "utf-8")
        note(f"wrote {args.report}")
    if args.json:
        from hfplug.corpus.report.summary import stats_summary

        print_json(stats_summary(measurements_of(result), args.max_length))
    else:
        from hfplug.corpus.report.terminal import print_result

        print_result(result, args.max_length)
    return 0
