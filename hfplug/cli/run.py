"""Run a command so that the tokenizers which it loads from transformers encode with hfplug.

examples:
  hfplug run -- trl sft --config sft.yaml
  hfplug run -- torchrun --nproc-per-node 2 train.py

It holds for every Python process that the command starts. The exit code is the command's own, or
127 if there is no such command.
"""

import argparse
import os
import shutil
import signal
import subprocess
from pathlib import Path

from hfplug.cli.output import note

_CANNOT_RUN = 126
_NOT_FOUND = 127


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not words:
        raise ValueError("Name a command to run, as in: hfplug run -- python train.py")
    startup = str(Path(__file__).with_name("startup"))
    path = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    start = _wait_for if os.name == "nt" else _become
    try:
        return start(words, os.environ | {"PYTHONPATH": path})
    except OSError as error:
        advice = f" Try: hfplug run -- python {words[0]}" if words[0].endswith(".py") else ""
        note(f"error: cannot run {words[0]!r}: {error.strerror}.{advice}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _become(words: list[str], environment: dict[str, str]) -> int:
    """The command takes this process's place, and so gets its signals and gives its exit code."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would too
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(words[0], words, environment)


def _wait_for(words: list[str], environment: dict[str, str]) -> int:
    """Windows has no exec. Its console sends Ctrl-C to both processes, and the command decides."""
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([shutil.which(words[0]) or words[0], *words[1:]], env=environment)
