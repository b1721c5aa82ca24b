"""Parse the command line, run one command, and turn errors into one message and an exit code.

A command is a module of this package that is named in `COMMANDS`. Its docstring is its help, with
examples after the first paragraph. It has `add_arguments(parser)` and `run(args) -> int`, and
imports anything heavy inside `run`. It reports bad input by raising ValueError or OSError.
"""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module

from hfplug.cli.output import note, with_flags

COMMANDS = {
    "count": "count the documents, bytes and tokens of a corpus",
    "stats": "measure lengths, truncation and token frequencies, and write a report",
    "head": "show the first documents with their tokens, or chats with what is trained",
    "verify": "check the ids of a corpus against tokenizers",
    "train": "train a BPE tokenizer on a corpus",
    "plan": "divide a corpus into shards",
    "tokenize": "write a corpus's ids in a training format, and resume if stopped",
    "mix": "mix tokenized corpora by weight, or write one in another format or order",
    "run": "run a command so that its transformers tokenizers encode with hfplug",
}

BAD_INPUT = 2
UNEXPECTED = 70
INTERRUPTED = 130
BROKEN_PIPE = 141

_EPILOG = """\
examples:
  hfplug count data/*.parquet --tokenizer openai-community/gpt2
  hfplug stats train.jsonl.gz --tokenizer tokenizer.json --report report.html
  hfplug COMMAND --help

exit codes: 0 done, 1 ids differ (verify), 2 bad arguments or input, 130 interrupted
"""


class _Version(argparse.Action):
    """Unlike argparse's own, it looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import distributions

        installed = next(iter(distributions(name="hfplug")), None)
        print("hfplug", installed.version if installed else "(a checkout that is not installed)")
        parser.exit()


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command is imported, which keeps `hfplug --help` quick."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="hfplug",
        description="Tokenize corpora with the exact ids of Hugging Face tokenizers.",
        epilog=_EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=layout)
        if name == chosen:
            module = import_module(f"hfplug.cli.{name}")
            command.description, _, command.epilog = (module.__doc__ or "").partition("\n\n")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    args = build_parser(words[0]).parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every character

    def tell(message: str) -> None:
        note(with_flags(message, vars(args)))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            code: int = args.run(args)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ValueError, OSError, ImportError) as error:
        tell(f"error: {error}")
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        return UNEXPECTED  # Python's own 1 would say that ids differ
