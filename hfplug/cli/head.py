"""Show the first documents with their tokens, chats with what is trained, or an output folder.

examples:
  hfplug head stories.jsonl --tokenizer openai-community/gpt2
  hfplug head chats.jsonl -t HuggingFaceTB/SmolLM2-135M-Instruct -n 1
  hfplug head tokens/
"""

import argparse
from itertools import islice

from hfplug.cli import arguments
from hfplug.cli.output import note


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source_arguments(parser)
    arguments.add_tokenizer_arguments(parser, required=False)
    arguments.add_special_tokens_argument(parser)
    parser.set_defaults(column=None)
    add = parser.add_argument
    add("-n", "--rows", type=arguments.positive_int, default=3, metavar="N", help="default: 3")
    add(
        "--max-tokens",
        type=arguments.positive_int,
        default=400,
        metavar="N",
        help="leave out the middle of a longer document or turn (default: 400)",
    )


def run(args: argparse.Namespace) -> int:
    from hfplug.corpus.read import redact_url
    from hfplug.corpus.report.first_rows import documents, stored_rows
    from hfplug.corpus.report.preview import print_preview
    from hfplug.corpus.write.stored import open_output
    from hfplug.tokenizer import core_of

    is_column_named, args.column = args.column is not None, args.column or "text"
    output = open_output(args.sources[0]) if len(args.sources) == 1 else None
    if output:
        name = redact_url(args.sources[0])
        core = arguments.output_tokenizer_from(args.tokenizer, {name: output}, args)
        if not output.complete:
            note(f"warning: {name} is not finished")
        previews = stored_rows(output)
    elif args.tokenizer:
        core = core_of(arguments.tokenizer_from(args.tokenizer, args))
        corpus = arguments.corpus_from(args, for_labels=not is_column_named)
        previews = documents(corpus, core, args.add_special_tokens)
    else:
        raise ValueError(arguments.NEEDS_TOKENIZER)
    shown = 0
    for shown, preview in enumerate(islice(previews, args.rows), 1):
        print(end="\n" * (shown > 1))
        print_preview(preview, core, args.max_tokens)
    if not shown:
        note("warning: the sources hold no documents")
    return 0
