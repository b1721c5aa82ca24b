"""Batches that workers finish while the caller goes on, alone and in `Dataset.map`."""

import os
import random
import signal
import warnings

import datasets
import pytest
from tokenizers import Tokenizer, models

import hfplug
from hfplug.arrays.flat import BARE, RowTemplate, Texts
from hfplug.integrations.transformers import hook
from hfplug.parallel.batch import joiners, policy, pool
from hfplug.parallel.batch.dispatcher import Dispatcher
from tests import references
from tests.parallel.rig import as_lists, watched_scheduler

pytestmark = pytest.mark.usefixtures("small_policy")


@pytest.fixture(scope="module")
def expected(documents):
    return references.reference_ids("gpt2", documents)


@pytest.fixture
def scheduler(gpt2):
    """Its worker is its own."""
    scheduler = watched_scheduler(gpt2, patient=False)
    scheduler._pool = pool.Pool()
    scheduler.warm_up()
    return scheduler


@pytest.fixture
def handed_over(monkeypatch):
    made, hand_over = [], Dispatcher.hand_over
    monkeypatch.setattr(Dispatcher, "hand_over", lambda self: made.append(1) or hand_over(self))
    return made


def begin(scheduler, documents, row_template=BARE):
    shared = scheduler.submit_encode(Texts.from_strings(documents), row_template)
    assert not shared.done
    return shared


@pytest.mark.parametrize("seed", range(3))
def test_results_in_any_order_and_among_other_calls(scheduler, documents, expected, seed):
    rng, waiting = random.Random(seed), []
    for _ in range(12):
        start, limit = rng.randrange(40), rng.choice([None, 200])
        scheduler.warm_up()
        rows = [[7, *row[:limit]] for row in expected[start:]]
        waiting.append((begin(scheduler, documents[start:], RowTemplate((7,), (), limit)), rows))
        if rng.random() < 0.3:
            counts = scheduler.count(Texts.from_strings(documents))
            assert counts.tolist() == list(map(len, expected))
        while waiting and rng.random() < 0.4:
            shared, rows = waiting.pop(rng.randrange(len(waiting)))
            assert as_lists(shared.result()) == as_lists(shared.result()) == rows
    assert all(as_lists(shared.result()) == rows for shared, rows in waiting)


@pytest.mark.parametrize("seed", range(3))
def test_small_batches_share_a_hand_off(
    scheduler, documents, expected, handed_over, monkeypatch, seed
):
    monkeypatch.setattr(policy, "SMALL_BATCH", 500)
    monkeypatch.setattr(policy, "GROUP", 1000)
    rng, texts, waiting = random.Random(seed), Texts.from_strings(documents), []
    for _ in range(200):
        start, limit = rng.randrange(40), rng.choice([None] * 19 + [3])
        stop = start + rng.randrange(5)
        batch = Texts(texts.data, texts.bounds[start : stop + 1])
        rows = [row[:limit] for row in expected[start:stop]]
        waiting.append((scheduler.submit_encode(batch, RowTemplate(limit=limit)), rows))
        if rng.random() < 0.1:
            pending, rows = waiting.pop(rng.randrange(len(waiting)))
            assert as_lists(pending.result()) == rows
    assert all(as_lists(pending.result()) == rows for pending, rows in waiting)
    assert 0 < len(handed_over) < 20


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_a_worker_that_stalls_or_dies_meanwhile(scheduler, documents, expected, number):
    [pid] = scheduler.warm_up()
    os.kill(pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    shared = [begin(scheduler, documents[start:40]) for start in (0, 9)]
    os.kill(pid, number)
    assert as_lists(scheduler.encode(Texts.from_strings(documents))) == expected
    assert [as_lists(each.result()) for each in shared] == [expected[:40], expected[9:40]]


def test_ctrl_c_while_another_call_joins_its_ids(scheduler, documents, expected, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    shared = begin(scheduler, documents[:40])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(joiners.RowJoiner, "_grow", interrupt)
        scheduler.warm_up()
        patch.setattr(scheduler._pool, "workers_for", interrupt)
        scheduler.warm_up()
    assert as_lists(shared.result()) == expected[:40]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_encodes_it_alone(scheduler, documents, expected):
    shared = begin(scheduler, documents)
    if not (child := os.fork()):
        try:
            os._exit(as_lists(shared.result()) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0 and as_lists(shared.result()) == expected


def test_a_call_that_may_fail_is_never_pending(scheduler, documents):
    tok = hfplug.Tokenizer.from_hf(Tokenizer(models.WordLevel({"a": 0}, "absent")))
    refusing = watched_scheduler(tok)
    refusing.warm_up()
    with pytest.raises(Exception, match="(?i)unk"):
        refusing.submit_encode(Texts.from_strings(documents), BARE)


@pytest.mark.parametrize(
    ("on_disk", "options"),
    [
        (False, {}),
        (True, {}),
        (True, {"truncation": True, "max_length": 9}),
        (True, {"truncation": True, "max_length": 9, "padding": "max_length"}),
        (True, {"truncation": True, "max_length": 9, "return_offsets_mapping": True}),
    ],
)
def test_tokenize_fn(documents, handed_over, tmp_path, on_disk, options):
    original = references.auto_tokenizer(references.HUB["bert"])
    options = {"return_length": True, "return_special_tokens_mask": True, **options}
    function = hfplug.tokenize_fn(hfplug.Tokenizer.from_hf(original, workers=2), **options)
    function.core.scheduler.warm_up()
    file = str(tmp_path / "mapped.arrow") if on_disk else None
    ds = datasets.Dataset.from_dict({"text": documents})
    ds = ds.map(function, batched=True, batch_size=7, cache_file_name=file)
    expected = datasets.Dataset.from_dict({"text": documents, **original(documents, **options)})
    assert ds[:] == expected[:] and handed_over


@pytest.mark.parametrize(("reads", "offsets"), [(False, False), (True, False), (True, True)])
def test_plug(documents, handed_over, monkeypatch, reads, offsets):
    original, too_long = references.auto_tokenizer(references.HUB["gpt2"]), []
    plugged = hfplug.plug(original, workers=2)
    hook.hook_of(plugged).core(False).scheduler.warm_up()
    monkeypatch.setattr(hook, "warn_if_too_long", lambda _, length, __: too_long.append(length))

    def tokenize(tokenizer, batch, indices):
        result = tokenizer(batch["text"], return_offsets_mapping=offsets)
        if reads and indices[0] % 2:
            result["input_ids"][0].append(len(result.word_ids(1 % len(indices))))
        return result

    ds = datasets.Dataset.from_dict({"text": documents})
    options = {"batched": True, "batch_size": 7, "with_indices": True, "new_fingerprint": "a"}
    ours = ds.map(lambda *given: tokenize(plugged, *given), **options)
    assert ours[:] == ds.map(lambda *given: tokenize(original, *given), **options)[:]
    assert handed_over and too_long == [max(map(len, original(documents)["input_ids"]))]


@pytest.mark.parametrize("options", [{}, {"padding": True}])
def test_chat_fn(documents, handed_over, options):
    chats = [
        [{"role": "user", "content": text[:40]}, {"role": "assistant", "content": text}]
        for text in documents
    ]
    original = references.auto_tokenizer(references.HUB["smollm2"])
    asked = dict.fromkeys(
        ["return_labels", "return_assistant_tokens_mask", "return_compiled"], True
    )
    ds, mapped = datasets.Dataset.from_dict({"messages": chats}), []
    for workers in (1, 2):
        tok = hfplug.Tokenizer.from_hf(original, workers=workers)
        tok._core.scheduler.warm_up()
        mapped.append(ds.map(hfplug.chat_fn(tok, **asked, **options), batched=True, batch_size=7))
        assert bool(handed_over) == (workers == 2)
    assert mapped[0].data.table == mapped[1].data.table
    expected = original.apply_chat_template(chats[7:14], return_dict=True, **options)
    assert mapped[1][7:14]["input_ids"] == expected["input_ids"]


@pytest.mark.parametrize("options", [{}, {"truncation": True, "max_length": 200}])
def test_chat_fn_warns_during_the_call_for_that_batch(documents, options):
    chats = [
        [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": text + "."}]
        for text in documents
    ]
    chats[30] = [{"role": "user", "content": "a b " * 200}, *chats[30][1:] * bool(options)]
    original = references.auto_tokenizer(references.HUB["smollm2"])
    tok = hfplug.Tokenizer.from_hf(original, workers=2)
    tok._core.scheduler.warm_up()
    function, warned = hfplug.chat_fn(tok, return_labels=True, **options), []

    def watched(batch, indices):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(batch)
        warned.extend(indices[0] for _ in caught)
        return result

    ds = datasets.Dataset.from_dict({"messages": chats})
    ds.map(watched, batched=True, batch_size=7, with_indices=True, new_fingerprint="a")
    assert warned == [28]
