import gc
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from multiprocess import heap

import hfplug
from hfplug.arrays.flat import BARE, RowTemplate, Texts
from hfplug.backends.fallback import FallbackBackend
from hfplug.parallel.batch import policy, pool
from hfplug.parallel.batch.operations import Encode
from hfplug.parallel.batch.scheduler import Scheduler
from hfplug.parallel.batch.slots import Slots, new_memory
from hfplug.parallel.cores import allowing
from hfplug.parallel.multiprocess_internals import SharedMemory
from hfplug.parallel.sockets import wait_readable
from tests import references
from tests.parallel.rig import alignment_as_lists, as_lists, watched_scheduler

pytestmark = pytest.mark.usefixtures("small_policy")


@pytest.fixture(scope="module")
def texts(documents):
    return Texts.from_strings(documents)


@pytest.fixture(scope="module")
def expected(documents):
    return references.reference_ids("gpt2", documents)


@pytest.fixture(scope="module")
def scheduler(gpt2):
    """Holds the pool, so that its worker lasts from one test to the next."""
    scheduler = watched_scheduler(gpt2)
    scheduler.warm_up()
    return scheduler


@pytest.fixture
def own_pool(gpt2, monkeypatch):
    """A scheduler that shares no worker with other tests, and spawns its own."""
    monkeypatch.setattr(policy, "LARGEST_FORK", 0)
    scheduler = watched_scheduler(gpt2)
    scheduler._pool = pool.Pool()
    return scheduler


def assert_shared(scheduler, texts, expected):
    scheduler.warm_up()
    scheduler.backend.nbytes = 0
    assert as_lists(scheduler.encode(texts)) == expected
    assert 0 < scheduler.backend.nbytes < 0.8 * texts.nbytes


@pytest.mark.parametrize("name", [*references.ONE_OF_EACH_FAMILY, "roberta", "llama3"])
def test_ids_do_not_depend_on_the_schedule(name, documents, texts):
    tok, workers = references.load(name), 3 if name == "roberta" else 2
    scheduler, row_template = watched_scheduler(tok, workers), tok._core.backend.row_template
    assert len(scheduler.warm_up()) == workers - 1
    bare = references.reference_ids(name, documents, add_special_tokens=False)
    assert_shared(scheduler, texts, bare)
    assert as_lists(scheduler.encode(texts, row_template)) == references.reference_ids(
        name, documents
    )
    assert scheduler.count(texts).tolist() == list(map(len, bare))


def test_one_large_document_is_shared(scheduler, documents):
    long = [max(documents, key=len)]
    assert_shared(scheduler, Texts.from_strings(long), references.reference_ids("gpt2", long))


def test_truncated_documents_are_shared(scheduler, documents, expected):
    texts = Texts.from_strings(documents[:60] * 3)
    scheduler.warm_up()
    scheduler.backend.nbytes = 0
    rows = scheduler.encode(texts, RowTemplate((7,), (8,), 5))
    assert as_lists(rows) == [[7, *row[:5], 8] for row in expected[:60] * 3]
    assert scheduler.backend.nbytes < texts.nbytes


def test_small_batches_and_the_fallback_start_nothing(gpt2, texts, expected):
    small = Scheduler(gpt2._core.source, gpt2._core.backend, 2)
    assert as_lists(small.encode(Texts.from_strings(["Hello world"]))) == [[15496, 995]]
    assert len(small.encode(Texts.from_strings([]))) == 0
    with allowing(1):
        assert as_lists(small.encode(texts)) == expected
    fallback = Scheduler(gpt2._core.source, FallbackBackend(gpt2._core.source), 2)
    assert as_lists(fallback.encode(texts)) == expected
    assert small._pool is None and fallback._pool is None


def test_the_caller_does_not_wait_for_a_worker_to_start(own_pool, texts, expected):
    assert as_lists(own_pool.encode(texts)) == expected
    assert own_pool.backend.calls == 1
    [starting] = own_pool._pool.workers
    assert own_pool.warm_up() == [starting.pid]


def test_a_worker_joins_a_long_batch_midway(own_pool, texts, expected, monkeypatch):
    monkeypatch.setattr(policy, "JOIN_MIDWAY", 0)
    await_answers = own_pool.backend.before_work

    def await_start():
        while not all(w.ready or w.is_readable() for w in own_pool._pool.workers):
            wait_readable(own_pool._pool.workers, 1)
        await_answers()

    own_pool.backend.before_work = await_start
    assert as_lists(own_pool.encode(texts)) == expected
    assert own_pool.backend.nbytes < texts.nbytes


def test_a_call_that_ends_sooner_than_a_hand_off_pays_is_not_shared(
    scheduler, texts, expected, monkeypatch
):
    scheduler.warm_up()
    scheduler.backend.calls = 0
    monkeypatch.setattr(policy, "SHORTEST_SHARED_SECONDS", 1e6)
    assert as_lists(scheduler.encode(texts)) == expected and scheduler.backend.calls == 1


def test_a_stalled_worker_holds_nothing_up_and_its_late_answers_are_dropped(
    gpt2, scheduler, texts, expected
):
    hasty = watched_scheduler(gpt2, patient=False)
    [pid] = hasty.warm_up()
    os.kill(pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    try:
        for _ in range(2):
            assert as_lists(hasty.encode(texts)) == expected
        assert hasty.backend.nbytes == 2 * texts.nbytes
    finally:
        os.kill(pid, signal.SIGCONT)
    assert as_lists(hasty.encode(texts)) == expected
    assert_shared(scheduler, texts, expected)
    assert scheduler.warm_up() == [pid]


@pytest.mark.parametrize("at_call", [0, 2])
def test_a_killed_worker_is_replaced_and_the_ids_are_right(
    at_call, gpt2, scheduler, texts, expected
):
    assert_shared(scheduler, texts, expected)
    victim = watched_scheduler(gpt2, patient=False)
    [pid] = victim.warm_up()

    def kill():
        if victim.backend.calls == at_call:
            os.kill(pid, signal.SIGKILL)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

    victim.backend.before_work = kill
    for _ in range(2):
        assert as_lists(victim.encode(texts)) == expected
    assert_shared(scheduler, texts, expected)
    assert not psutil.pid_exists(pid)


def test_without_shared_memory_the_caller_works_alone(
    own_pool, texts, expected, monkeypatch, caplog
):
    def no_space(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(heap, "Arena", no_space)
    for _ in range(2):
        assert as_lists(own_pool.encode(texts)) == expected
    assert ["/dev/shm" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("name", ["heap.Arena", "process._children"])
def test_if_multiprocess_changes_the_caller_works_alone(
    name, own_pool, texts, expected, monkeypatch
):
    """The other tests here fail then, as they assert that a worker did its share."""
    monkeypatch.delattr(f"multiprocess.{name}")
    assert own_pool.warm_up() == []
    assert as_lists(own_pool.encode(texts)) == expected


def test_without_a_thread_to_start_a_worker_the_caller_works_alone(
    own_pool, texts, expected, monkeypatch, caplog
):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert as_lists(own_pool.encode(texts)) == expected
    assert ["limits on processes" in message for message in caplog.messages] == [True]


def test_pages_that_cannot_be_reserved_are_never_written(scheduler, texts, expected, monkeypatch):
    def no_space(*args):
        raise OSError(28, "No space left on device")

    scheduler.warm_up()
    scheduler.backend.nbytes = 0
    monkeypatch.setattr(SharedMemory, "reserve", no_space)
    assert as_lists(scheduler.encode(texts)) == expected
    assert scheduler.backend.nbytes == texts.nbytes


def test_workers_do_without_what_only_linux_has(own_pool, texts, expected, monkeypatch):
    for name in ("os.memfd_create", "os.posix_fallocate", "os.sched_yield", "select.poll"):
        monkeypatch.delattr(name, raising=False)
    monkeypatch.setattr(heap.Arena, "_dir_candidates", [], raising=False)
    assert_shared(own_pool, texts, expected)


def test_text_or_ids_too_large_for_a_slot_stay_with_the_caller(own_pool, documents, monkeypatch):
    monkeypatch.setattr(policy, "SLOT_BYTES", 4096 + 4096)
    documents = ["a" * 5000, " 1,2;3" * 900, *documents]
    own_pool.warm_up()
    rows = own_pool.encode(Texts.from_strings(documents))
    assert as_lists(rows) == references.reference_ids("gpt2", documents)


def test_an_error_midway_leaves_the_scheduler_usable(own_pool, texts, expected):
    [pid] = own_pool.warm_up()
    own_pool.backend.before_work = lambda: signal.default_int_handler(signal.SIGINT, None)
    with pytest.raises(KeyboardInterrupt):
        own_pool.encode(texts)
    assert not psutil.pid_exists(pid)
    own_pool.backend.before_work = lambda: None
    assert as_lists(own_pool.encode(texts)) == expected


def test_threads_share_one_tokenizer(scheduler, documents, expected):
    tok = hfplug.Tokenizer.from_file(references.tokenizer_path("gpt2"), workers=2)
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda n: tok.encode_batch(documents[n:]).to_pylist(), range(8))
        assert list(results) == [expected[n:] for n in range(8)]


def test_tokenizers_share_workers_that_end_with_the_last_of_them(monkeypatch):
    monkeypatch.setattr(pool, "_pools", type(pool._pools)())
    first, second = (
        hfplug.Tokenizer.from_file(references.tokenizer_path(name), workers=2)
        for name in ("gpt2", "bert")
    )
    copy = pickle.loads(pickle.dumps(first))
    [pid] = first._core.scheduler.warm_up()
    assert second._core.scheduler.warm_up() == copy._core.scheduler.warm_up() == [pid]
    del first, second
    assert psutil.pid_exists(pid)
    del copy
    gc.collect()
    assert not psutil.pid_exists(pid)


def test_more_tokenizers_than_a_worker_keeps(scheduler, documents, texts, monkeypatch):
    monkeypatch.setattr(policy, "TOKENIZERS_PER_WORKER", 2)
    names = ["bert", "t5", "gpt2"]
    schedulers = [watched_scheduler(references.load(name)) for name in names]
    bare = [references.reference_ids(name, documents, add_special_tokens=False) for name in names]
    for _ in range(2):
        for each, expected in zip(schedulers, bare, strict=True):
            assert as_lists(each.encode(texts)) == expected
            assert_shared(each, texts, expected)
    assert len(scheduler._pool.workers[0].tokenizers) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system pages it out")
def test_an_idle_worker_gives_its_shared_memory_back(scheduler, texts, expected):
    assert_shared(scheduler, texts, expected)
    [pid] = scheduler.warm_up()
    descriptor = scheduler._pool.workers[0].slots._memory.descriptor
    deadline = time.monotonic() + 60
    while os.fstat(descriptor).st_blocks * 512 > os.sysconf("SC_PAGE_SIZE"):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert_shared(scheduler, texts, expected)
    assert scheduler.warm_up() == [pid]


def test_memory_is_not_released_under_a_request(monkeypatch):
    slots = Slots(new_memory(2, 1 << 16), 2)
    slots.set_wanted(1, True)
    slots.write_request(1, "request")
    assert not slots.release_if_unused() and slots.read(1, borrow=False) == "request"
    slots.set_wanted(1, False)
    monkeypatch.setattr(SharedMemory, "release", lambda *_: slots.set_wanted(1, True))
    assert slots.release_if_unused() and not slots.is_wanted(1)


def test_offsets_are_shared(scheduler, gpt2, documents):
    texts = Texts.from_strings([*documents[:60], "a <|endoftext|> é"] * 3)
    scheduler.warm_up()
    scheduler.backend.nbytes = 0
    expected = alignment_as_lists(gpt2._core.backend.align(texts))
    assert alignment_as_lists(scheduler.align(texts)) == expected
    assert 0 < scheduler.backend.nbytes < texts.nbytes


def test_a_lone_process_finds_offsets_in_steps_that_ctrl_c_can_part(gpt2, documents, monkeypatch):
    monkeypatch.setattr(policy, "LARGEST_STEP", 2000)
    texts = Texts.from_strings([*documents, "a <|endoftext|> é", ""] * 2)
    alone = watched_scheduler(gpt2, workers=1, patient=False)
    expected = alignment_as_lists(gpt2._core.backend.align(texts))
    assert alignment_as_lists(alone.align(texts)) == expected
    assert alone.backend.calls > 10 and alone.backend.nbytes == texts.nbytes


def test_a_workers_ids_are_written_where_the_caller_reads_them(gpt2, documents, expected):
    texts = Texts.from_strings(documents * 9)  # so that the bounds are a buffer of their own too
    slots = Slots(new_memory(1, 1 << 20), 1)
    slots.write_request(0, texts)
    rows = Encode(BARE).run(gpt2._core.backend, slots.read(0, borrow=True), slots.room_for_ids(0))
    slots.write_result(0, rows)
    joined = slots.read(0, borrow=True)
    assert as_lists(joined) == expected * 9 and joined.ids.ctypes.data == rows.ids.ctypes.data


def test_tasks_are_shared_in_order(scheduler):
    [pid] = scheduler.warm_up()
    tasks = [f"{n}, __import__('time').sleep(0.02) or __import__('os').getpid()" for n in range(9)]
    numbers, pids = zip(*scheduler.map(eval, tasks), strict=True)
    assert numbers == tuple(range(9)) and set(pids) == {pid, os.getpid()}
    assert scheduler.map(lambda n: -n, range(9)) == [-n for n in range(9)]  # cannot be pickled
    assert scheduler.map(int, []) == []
    with pytest.raises(ValueError, match="'x'"):
        scheduler.map(int, ["x", *"123456"])
