import itertools
import os
import signal
import socket
import time

import numpy as np
import psutil
import pyarrow as pa
import pytest

from hfplug.arrays.flat import Texts
from hfplug.parallel.batch import policy
from hfplug.parallel.cores import allowance, resolve_workers
from hfplug.parallel.messages import pickled
from hfplug.parallel.tasks import pool
from hfplug.parallel.tasks.local import run_tasks
from hfplug.parallel.tasks.progress import report_progress


@pytest.fixture(params=["fork", "spawn"])
def method(request, monkeypatch):
    monkeypatch.setattr(pool, "can_fork", lambda: request.param == "fork")


def test_results_keep_their_order_and_come_from_that_many_workers(method):
    def slow_first(n):
        time.sleep(0.05 * (n == 0))
        return n * n, os.getpid(), resolve_workers(None)

    squares, pids, nested = zip(*run_tasks(slow_first, range(30), 2), strict=True)
    assert list(squares) == [n * n for n in range(30)]
    assert len(set(pids)) == 2 and os.getpid() not in pids
    assert set(nested) == {1}
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize(("tasks", "workers"), [(0, 2), (1, 2), (3, 1)])
def test_one_task_or_one_worker_needs_no_process(tasks, workers):
    results = run_tasks(lambda _: (os.getpid(), allowance()), range(tasks), workers)
    assert list(results) == [(os.getpid(), workers)] * tasks


def test_an_endless_source_is_read_only_a_little_ahead_and_closing_stops_the_workers():
    source = itertools.count()
    results = run_tasks(lambda n: (time.sleep(0.2 * (n == 0)), os.getpid())[1], source, 2)
    pid = next(results)
    assert next(source) <= 2 * policy.TASKS_AHEAD_PER_WORKER
    results.close()
    assert not psutil.pid_exists(pid)


def test_the_function_keeps_its_state_in_a_worker():
    counter = itertools.count(1)
    calls = dict(run_tasks(lambda _: (os.getpid(), next(counter)), range(20), 2))
    assert sum(calls.values()) == 20


class TwoPartError(ValueError):
    def __init__(self, file, line):
        super().__init__(f"{file}:{line}")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (lambda: KeyError("x"), KeyError),
        (lambda: FileNotFoundError(2, "Gone", "a.txt"), FileNotFoundError),
        (lambda: EOFError("cut short"), EOFError),
        (lambda: TwoPartError("a.txt", 3), ValueError),
    ],
)
def test_an_exception_is_raised_in_its_turn(error, kind):
    def fail_at_two(n):
        if n == 2:
            raise error()
        return n

    results = run_tasks(fail_at_two, range(9), 2)
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(kind) as raised:
        next(results)
    assert str(raised.value) == str(error())
    assert "fail_at_two" in raised.value.__notes__[0]


def test_a_killed_workers_task_is_redone(method, tmp_path):
    def die_once(n):
        if n == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    assert list(run_tasks(die_once, range(8), 2)) == list(range(8))
    assert (tmp_path / "died").exists()


def test_a_task_that_kills_two_workers_is_reported_and_never_runs_in_the_caller(tmp_path):
    caller = os.getpid()

    def die_at_one(n):
        assert os.getpid() != caller
        if n == 1:
            (tmp_path / str(os.getpid())).touch()
            os._exit(1)
        return n

    results = run_tasks(die_at_one, range(3), 2)
    assert next(results) == 0
    with pytest.raises(ChildProcessError, match="memory ran out"):
        next(results)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_progress_arrives_while_a_task_runs_and_is_counted_once(workers, tmp_path):
    caller, amounts = os.getpid(), []

    def work(n):
        report_progress(5)
        while not (tmp_path / "heard").exists():
            time.sleep(0.01)
        if n == 2 and os.getpid() != caller and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        report_progress(2**40)
        return n

    def hear(amount):
        amounts.append(amount)
        (tmp_path / "heard").touch()

    assert list(run_tasks(work, range(4), workers, hear)) == [0, 1, 2, 3]
    assert sorted(amounts) == [5] * 4 + [2**40] * 4


def test_tasks_run_in_the_caller_when_no_process_can_start(monkeypatch):
    def refuse(*args):
        raise BlockingIOError

    monkeypatch.setattr(pool, "Worker", refuse)
    assert list(run_tasks(abs, [-1, -2, -3], 2)) == [1, 2, 3]


def test_large_buffers_make_the_round_trip():
    numbers = np.arange(600_000)
    table = pa.table({"text": [str(n) for n in range(50_000)]})
    texts = Texts.from_strings(["ab", "é", "cd"])
    tasks = [numbers, numbers.reshape(3, -1).T, table[40_000:], Texts(texts.data, texts.bounds[1:])]
    back = list(run_tasks(lambda task: task, tasks, 2))
    assert np.array_equal(back[0], numbers) and back[0].flags.writeable
    assert np.array_equal(back[1], tasks[1])
    assert back[2] == tasks[2]
    assert back[3].strings() == ["é", "cd"]


def test_a_slice_travels_without_its_parent():
    table = pa.table({"text": ["x" * 100] * 10_000})
    assert len(pickled(table[5:10])) < 2_000


def test_a_worker_has_none_of_the_programs_signal_handlers(method):
    def handling(_):
        return signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, signal.set_wakeup_fd(-1)

    near, far = socket.socketpair()
    near.setblocking(False)
    handler = signal.signal(signal.SIGTERM, lambda *_: None)
    wakeup = signal.set_wakeup_fd(near.fileno())
    with near, far:
        try:
            assert list(run_tasks(handling, range(2), 2)) == [(True, -1)] * 2
        finally:
            signal.set_wakeup_fd(wakeup)
            signal.signal(signal.SIGTERM, handler)
