"""A process for one contender. It imports once, then forks a fresh child for each request."""

import gc
import json
import os
import select
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from benchmarks.harness import private_bytes, process_tree
from benchmarks.peers import measuring
from benchmarks.peers.contenders import CONTENDERS, OURS

TIMEOUT_SECONDS = 600
SAMPLING_SECONDS = 0.02


class ContenderError(Exception):
    """It is not installed, cannot load the tokenizer, or failed on the text."""


class Resident:
    def __init__(self, name: str, python: str) -> None:
        self.name = name
        self._process = subprocess.Popen(
            [python, "-m", __name__, name],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, function: str, *arguments: Any) -> tuple[Any, int]:
        """What a function of `measuring` returns, and the most bytes that its processes added."""
        print(json.dumps([function, self.name, *arguments]), file=self._process.stdin, flush=True)
        peak = inherited = private_bytes(self._process.pid)
        while not select.select([self._process.stdout], [], [], SAMPLING_SECONDS)[0]:
            peak = max(peak, sum(map(private_bytes, process_tree(self._process.pid)[1:])))
        return self.answer(), peak - inherited

    def answer(self) -> Any:
        reply = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in reply:
            raise ContenderError(reply["error"])
        return reply["result"]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def serve(name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a contender prints is no reply
    if not _reply(replies, _import, name):
        return
    gc.freeze()  # else a child's first collection copies every page
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        if not os.fork():
            signal.alarm(TIMEOUT_SECONDS)
            _reply(replies, getattr(measuring, function), *arguments)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.wait()[1]):
            print(json.dumps({"error": f"it ended with status {status}"}), file=replies, flush=True)


def _import(name: str) -> str:
    """Import what is slow to import, and return the contender's version."""
    from importlib.metadata import PackageNotFoundError, version

    module = CONTENDERS[name].module
    imported = import_module(module)
    if name == OURS and not imported.COMPILED:
        raise ImportError(f"the engine in {Path(imported.__file__).parent} is not compiled")
    for other in ("datasets", *CONTENDERS[name].glue):
        import_module(other)
    try:
        return version(module.partition(".")[0])
    except PackageNotFoundError:
        return "from source"


def _reply(replies: TextIO, function: Any, *arguments: Any) -> bool:
    try:
        reply = {"result": function(*arguments)}
    except BaseException as error:  # a Rust panic is no Exception
        reply = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
    print(json.dumps(reply), file=replies, flush=True)
    return "result" in reply


if __name__ == "__main__":
    serve(sys.argv[1])
