"""Programs as users write and end them, each in an interpreter of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import hfplug
from tests import references
from tests.parallel.rig import SMALL_POLICY

SETTINGS = {
    "PYTHONPATH": str(Path(hfplug.__file__).parent.parent),
    "PYTHONWARNINGS": "ignore:hfplug's engine is not compiled",
}
OPENING = """
import os, sys, time
import hfplug
from hfplug.parallel.batch import policy
from hfplug.parallel.tasks.local import run_tasks
vars(policy).update({policy})
print("top", flush=True)
tok = hfplug.Tokenizer.from_file({path!r}, workers=2, strict=True)
text = "Hello" + " world" * 999
right = [15496] + [995] * 999
"""


@pytest.fixture
def start(gpt2, tmp_path):
    """Starts a program with no __main__ guard, as a script or typed in at a prompt."""
    processes = []

    def start(body, typed=False):
        program = OPENING.format(policy=SMALL_POLICY, path=str(references.tokenizer_path("gpt2")))
        script = tmp_path / "program.py"
        script.write_text(program + body)
        with script.open() as stdin:
            process = subprocess.Popen(
                [sys.executable, *(["-i", "-q"] if typed else [script])],
                env=os.environ | SETTINGS,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        processes.append(process)
        assert process.stdout.readline() == "top\n"
        return process

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def finish(process):
    """The rest of the output. It ends only when every process that shares the pipe has."""
    output, errors = process.stdout.read(), process.stderr.read()
    process.wait()
    return output, errors


def assert_gone(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while any(map(running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("typed", [False, True], ids=["script", "prompt"])
def test_workers_never_run_the_users_program(start, typed):
    process = start(
        """
policy.LARGEST_FORK = 0
print(len(tok._core.scheduler.warm_up()), tok.encode(text * 20) == right * 20)
extra = 100
def count(text): return tok.count(text) + extra

from hfplug.parallel.tasks import pool
pool.can_fork = lambda: False
print(list(run_tasks(count, ["a", "a b"], 2)))
import multiprocess
print(multiprocess.get_start_method(allow_none=True), __spec__)
""",
        typed,
    )
    output, errors = finish(process)
    assert output == "1 True\n[101, 102]\nNone None\n"
    assert not errors.replace(">>>", "").replace("...", "").strip("\n ")


def test_a_fork_neither_uses_nor_ends_the_parents_workers(start):
    process = start("""
import psutil, warnings
warnings.simplefilter("ignore", DeprecationWarning)
pids = tok._core.scheduler.warm_up()
if not os.fork():
    total = tok.count_batch([text] * 9).sum()
    print(total, tok._core.scheduler.warm_up(), psutil.Process().children())
    sys.exit()
os.wait()
print(tok.count_batch([text] * 9).sum(), psutil.Process(pids[0]).status() != "zombie")
print(tok._core.scheduler.warm_up() == pids)
""")
    assert finish(process) == ("9000 [] []\n9000 True\nTrue\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_a_forked_worker_keeps_no_file_and_ends_when_idle(start):
    process = start("""
import fcntl, gc, psutil, tempfile, warnings
warnings.simplefilter("ignore", DeprecationWarning)
policy.IDLE_SECONDS = policy.FORKED_IDLE_SECONDS = 0.1
gc.disable()
garbage = [tempfile.TemporaryDirectory()]
garbage.append(garbage)
folder, garbage = garbage[0].name, None
scheduler = tok._core.scheduler
for _ in range(policy.MOST_FAILED_STARTS + 1):
    with open(__file__) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        [pid] = scheduler.warm_up()
    with open(__file__) as again:
        fcntl.flock(again, fcntl.LOCK_EX)
    collect = f"__import__('os').getpid() == {pid} and __import__('gc').collect()"
    assert scheduler.map(eval, [collect] * 9) and tok.encode(text * 20) == right * 20
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
print(os.path.isdir(folder), len(psutil.Process().children()))
""")
    assert finish(process) == ("True 1\n", "")


LOSING_A_WORKER = {
    "idle": """
kill(*tok._core.scheduler.warm_up())
assert tok.encode(text * 20) == right * 20
""",
    "starting": """
policy.LARGEST_FORK = 0
tok.count_batch([text])
kill(tok._core.scheduler._pool.workers[0].pid)
tok._core.scheduler.warm_up()
""",
    "between tasks": """
def tasks():
    yield from range(2 * policy.TASKS_AHEAD_PER_WORKER)
    for pid in set(pids):
        kill(pid)
    yield from range(4)
policy.TASKS_AHEAD_PER_WORKER, pids = 1, []
for pid in run_tasks(lambda _: os.getpid(), tasks(), 2):
    pids.append(pid)
assert len(pids) == 6
""",
}


@pytest.mark.parametrize("when", LOSING_A_WORKER)
def test_a_program_that_lets_sigpipe_end_it_outlives_a_worker(start, when):
    opening = """
import signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
def kill(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
"""
    process = start(opening + LOSING_A_WORKER[when])
    assert (finish(process), process.returncode) == (("", ""), 0)


BUSY = {
    "encoding": """
tok._core.scheduler.warm_up()
print("busy", flush=True)
while True:
    tok.count_batch([text])
""",
    "starting": """
policy.LARGEST_FORK = 0
tok.count_batch([text])
print("busy", flush=True)
time.sleep(600)
""",
    "in tasks": """
for _ in run_tasks(time.sleep, [0, 600, 600], 2):
    print("busy", flush=True)
""",
}


@pytest.mark.parametrize("doing", BUSY)
@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9"])
def test_nothing_is_left_behind(start, doing, ending):
    process = start(BUSY[doing])
    assert process.stdout.readline() == "busy\n"
    children = psutil.Process(process.pid).children()
    assert children
    if ending == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    assert_gone(children)
    assert finish(process)[1].count("Traceback") == (ending == "Ctrl-C")
    assert not list(Path("/dev/shm").glob(f"*-{process.pid}-*"))


@pytest.mark.parametrize("module", ["multiprocess.context", "multiprocess.popen_"])
def test_ctrl_c_during_the_first_import_of_multiprocess(start, module):
    process = start(f"""
import psutil, signal
def interrupt(event, arguments):
    if event == "import" and arguments[0].startswith({module!r}):
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
try:
    tok.count_batch([text])
except KeyboardInterrupt:
    print("interrupted")
print(len(tok._core.scheduler.warm_up()), tok.encode(text * 20) == right * 20)
print([child for child in psutil.Process().children() if child.status() == "zombie"])
""")
    assert finish(process) == ("interrupted\n1 True\n[]\n", "")


def test_ctrl_c_at_any_step_of_a_shared_call(start):
    process = start("""
import psutil, random, signal
def interrupt_at(step):
    def trace(frame, event, argument):
        nonlocal step
        if "parallel" not in frame.f_code.co_filename:
            return None
        if event == "call" and (step := step - 1) == 0:
            signal.raise_signal(signal.SIGINT)
    return trace
scheduler, interrupted = tok._core.scheduler, 0
for step in random.Random(0).sample(range(1, 150), 6):
    scheduler.warm_up()
    try:
        sys.settrace(interrupt_at(step))
        tok.count_batch([text] * 9)
    except KeyboardInterrupt:
        interrupted += 1
    sys.settrace(None)
    assert not scheduler._pool.lock.locked()
    assert tok.count_batch([text] * 9).tolist() == [1000] * 9
    assert "zombie" not in [child.status() for child in psutil.Process().children()]
print(interrupted)
""")
    assert finish(process) == ("6\n", "")


def test_workers_end_with_their_parent_though_its_fork_lives_on(start):
    process = start("""
[pid] = tok._core.scheduler.warm_up()
if os.fork():
    print(pid, flush=True)
time.sleep(600)
""")
    worker = psutil.Process(int(process.stdout.readline()))
    process.kill()
    assert_gone([worker])


def test_num_proc_after_the_workers_have_started(start):
    process = start("""
import datasets, psutil
datasets.disable_progress_bars()
tok._core.scheduler.warm_up()
def count(batch):
    counts = tok.count_batch(batch["text"])
    return {"n": counts, "children": [len(psutil.Process().children())] * len(counts)}
mapped = datasets.Dataset.from_dict({"text": [text] * 4}).map(count, batched=True, num_proc=2)
print(list(mapped["n"]), list(mapped["children"]))
""")
    assert finish(process)[0] == "[1000, 1000, 1000, 1000] [0, 0, 0, 0]\n"
