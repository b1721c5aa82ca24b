"""`hfplug run`, always in a process of its own, since it becomes the command."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hfplug
from tests.references import HUB

ROOT = str(Path(hfplug.__file__).parent.parent)
RUN = [sys.executable, "-m", "hfplug", "run"]
# As on Windows, which has no exec.
RUN_AND_WAIT = [
    sys.executable,
    "-c",
    "import sys; from hfplug.cli import main, run; run._become = run._wait_for\n"
    "sys.exit(main.main(['run', *sys.argv[1:]]))",
]


def environment(*paths):
    return os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, paths), ROOT])}


def run(*words, paths=(), way=RUN, **options):
    return subprocess.run(
        [*way, *words], env=environment(*paths), capture_output=True, text=True, **options
    )


def python(program, **options):
    return run("--", sys.executable, "-c", program, **options)


@pytest.mark.parametrize("way", [RUN, RUN_AND_WAIT], ids=["exec", "wait"])
def test_arguments_input_and_the_exit_code_pass_through(way):
    program = "import sys; print(sys.argv[1:], input()); sys.exit(42)"
    done = run("--", sys.executable, "-c", program, "--", "-h", "a b;$x", way=way, input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (42, "['--', '-h', 'a b;$x'] typed\n", "")


def test_the_two_dashes_may_be_left_out():
    assert run(sys.executable, "-c", "print(1)", "--help").stdout == "1\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_the_command_gets_signals(number):
    program = f"""
import signal, sys, time
signal.signal({int(number)}, lambda *_: sys.exit(7))
print(flush=True)
time.sleep(600)
"""
    command = [*RUN, "--", sys.executable, "-c", program]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == 7


def test_a_signal_that_python_ignores_still_ends_the_command():
    assert run("sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_what_cannot_be_run_is_named(tmp_path):
    (script := tmp_path / "train.py").touch()
    missing, no_program, nothing = run("--", "no-such-command"), run(script), run("--")
    assert missing.returncode == 127 and "'no-such-command'" in missing.stderr
    assert no_program.returncode == 126 and f"run -- python {script}" in no_program.stderr
    assert nothing.returncode == 2 and "Name a command" in nothing.stderr


def test_nothing_heavy_is_imported_and_the_path_is_as_before():
    program = "import sys; print(sys.path, {'numpy', 'torch', 'transformers'} & set(sys.modules))"
    plain = run("-c", program, way=[sys.executable]).stdout
    assert python(program).stdout == plain and plain.endswith("set()\n")
    assert run("--", *RUN, sys.executable, "-c", program).stdout == plain


def test_the_users_sitecustomize_runs_once_and_keeps_its_name(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); mark = 5")
    done = python("import sitecustomize; print(sitecustomize.mark)", paths=[tmp_path])
    assert done.stdout == "theirs\ntheirs\n5\n"  # in `hfplug run` itself, and in the command


def test_a_python_without_hfplug_runs_as_before_with_one_warning(tmp_path):
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers" / "tokenization_utils_base.py").touch()
    (tmp_path / "hfplug.py").write_text("raise ImportError")
    inner = ["sh", "-c", f'PYTHONPATH="${{PYTHONPATH%%:*}}:{tmp_path}" "$@"', "sh", sys.executable]
    assert run(*inner, "-c", "pass").stderr == ""
    done = run(*inner, "-c", "import transformers.tokenization_utils_base; print('ran')")
    assert done.stdout == "ran\n" and done.stderr.count("Install hfplug for") == 1


def test_a_process_that_the_command_starts_encodes_with_the_engine():
    child = f"""
import transformers
tokenizer = transformers.AutoTokenizer.from_pretrained({HUB["gpt2"]!r})
print(tokenizer("Hello world").input_ids, type(tokenizer("a").encodings[0]).__module__)
"""
    done = python(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])")
    assert done.stdout.startswith("[15496, 995] hfplug."), done.stderr


@pytest.mark.parametrize("place", [0, 1], ids=["before ours", "after ours"])
def test_another_import_hook_that_asks_the_rest_works_beside_ours(place, tmp_path):
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers" / "__init__.py").touch()
    (tmp_path / "transformers" / "tokenization_utils_base.py").write_text(
        "class PreTrainedTokenizerBase:\n    from_pretrained = classmethod(lambda cls: None)"
    )
    program = f"""
import sys, hfplug
class Theirs:
    def find_spec(self, *args):
        specs = (finder.find_spec(*args) for finder in sys.meta_path if finder is not self)
        return next(filter(None, specs), None)
with hfplug.patch():
    sys.meta_path.insert({place}, Theirs())
    from transformers.tokenization_utils_base import PreTrainedTokenizerBase as base
    print("__setstate__" in vars(base))
print("__setstate__" in vars(base))
"""
    done = run("-c", program, way=[sys.executable], paths=[tmp_path])
    assert done.stdout == "True\nFalse\n", done.stderr
