import gc
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from multiprocess import heap

import hfplug
from hfplug.arrays.flat import RowTemplate, Texts
from hfplug.backends.fallback import FallbackBackend
from hfplug.parallel.batch import policy, pool
from hfplug.parallel.batch.scheduler import Scheduler
from hfplug.parallel.cores import allowing
from hfplug.spec.source import Source
from tests import references
from tests.parallel.rig import as_lists, watched_scheduler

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
def own_pool(gpt2):
    """A scheduler that shares no worker with other tests."""
    scheduler = watched_scheduler(gpt2)
    scheduler._pool = pool.Pool(gpt2._core.source)
    return scheduler


def assert_shared(scheduler, texts, expected):
    scheduler.warm_up()
    scheduler.backend.nbytes = 0
    assert as_lists(scheduler.encode(texts)) == expected
    assert 0 < scheduler.backend.nbytes < 0.8 * texts.nbytes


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
    assert "_pool" not in vars(small) and "_pool" not in vars(fallback)


def test_the_caller_does_not_wait_for_a_worker_to_start(own_pool, texts, expected):
    assert as_lists(own_pool.encode(texts)) == expected
    assert own_pool.backend.calls == 1
    [starting] = own_pool._pool._workers
    assert own_pool.warm_up() == [starting.pid]


def test_a_worker_joins_a_long_batch_midway(own_pool, texts, expected, monkeypatch):
    monkeypatch.setattr(policy, "JOIN_MIDWAY", 0)
    await_answers = own_pool.backend.before_work

    def await_start():
        while not all(w.ready or w.is_readable() for w in own_pool._pool._workers):
            pool.wait_readable(own_pool._pool._workers, 1)
        await_answers()

    own_pool.backend.before_work = await_start
    assert as_lists(own_pool.encode(texts)) == expected
    assert own_pool.backend.nbytes < texts.nbytes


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
    def no_space(size):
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


def test_a_worker_that_cannot_claim_its_pages_is_never_written_to(
    own_pool, texts, expected, monkeypatch
):
    class Unbacked(heap.Arena):
        def __reduce__(self):
            return _unclaimable, ()

    monkeypatch.setattr(heap, "Arena", Unbacked)
    monkeypatch.setattr(policy, "MOST_FAILED_STARTS", 1)
    assert own_pool.warm_up() == []
    assert as_lists(own_pool.encode(texts)) == expected


def _unclaimable():
    return type("Arena", (), {"fd": -1, "size": 1})


def test_text_or_ids_too_large_for_a_slot_stay_with_the_caller(own_pool, documents, monkeypatch):
    monkeypatch.setattr(policy, "SLOT_BYTES", 4096 + 2048)
    documents = ["a" * 3000, " 1,2;3" * 900, *documents]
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


def test_copies_share_workers_that_end_with_the_last_of_them(gpt2):
    tok = hfplug.Tokenizer(Source(gpt2._core.source.text + b"\n"), workers=2)
    copy = pickle.loads(pickle.dumps(tok))
    [pid] = tok._core.scheduler.warm_up()
    assert copy._core.scheduler.warm_up() == [pid]
    del tok
    assert psutil.pid_exists(pid)
    del copy
    gc.collect()
    assert not psutil.pid_exists(pid)
