import json
import pickle
from itertools import islice
from pathlib import Path

import datasets
import pytest
from datasets.distributed import split_dataset_by_node
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.packing import buffered
from tests.packing import streams

MAJOR = datasets.__version__.split(".")[0]
KINDS = ["typed", "arrow", "lists"]
STATES = sorted((Path(__file__).parent / "states").glob(f"*-datasets-{MAJOR}.json"))


@pytest.fixture(autouse=True, scope="module")
def small_buffers():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in streams.SMALL_BUFFERS.items():
            patch.setattr(buffered, name, value)
        yield


def pack(stream, *arguments):
    return hfplug.pack(stream, 64, *arguments, progress=False)


def ids_of(blocks):
    return [list(map(int, block["input_ids"])) for block in blocks]


def ids_in(numbers):
    return sum(streams.with_ids({"number": numbers})["input_ids"], [])


def with_stops(make, stops):
    """The blocks of runs that each start from the state of the one before, as JSON keeps it."""
    blocks, state = [], None
    for stop in [*stops, None]:
        stream = make()
        if state:
            stream.load_state_dict(json.loads(state))
        running = iter(stream)
        blocks += ids_of(islice(running, stop))
        state = json.dumps(stream.state_dict())
    return blocks


@pytest.mark.parametrize("kind", KINDS)
def test_it_knows_its_columns(kind):
    packed = pack(streams.source(kind))
    assert packed.column_names == ["input_ids", "position_ids", "seq_lengths"]
    table = next(packed.with_format("arrow").iter(5))
    assert table.schema == packed.features.arrow_schema
    assert packed.features["input_ids"].feature.dtype == ("int64" if kind == "lists" else "int32")


def test_an_empty_stream():
    assert list(pack(streams.source("lists").filter(lambda row: False))) == []


def test_a_later_row_of_another_type_is_named():
    def weights(row):
        return {"weights": [0.5 if row["number"] > 300 else 1] * len(row["input_ids"])}

    with pytest.raises(ValueError, match="other types than the first.*features="):
        list(pack(streams.source("lists").map(weights)))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, phases=[Phase.generate])
@given(
    stops=st.lists(st.integers(1, 70), min_size=3, max_size=3),
    form=st.sampled_from([None, "numpy"]),
    strategy=st.sampled_from(["best-fit", "concatenate"]),
    epoch=st.integers(0, 2),
    nodes=st.integers(1, 3),
    splits_first=st.booleans(),
)
def test_three_resumes_change_nothing(kind, stops, form, strategy, epoch, nodes, splits_first):
    def make(rank):
        stream = streams.source(kind)
        if splits_first:
            stream = pack(split_dataset_by_node(stream, rank, nodes), strategy)
        else:
            stream = split_dataset_by_node(pack(stream, strategy), rank, nodes)
        stream = stream.with_format(form) if form else stream
        stream.set_epoch(epoch)
        return stream

    shares = [ids_of(make(rank)) for rank in range(nodes)]
    assert sorted(sum(sum(shares, []), [])) == ids_in(range(streams.ROWS))
    assert with_stops(lambda: make(nodes - 1), stops) == shares[-1]


@pytest.mark.parametrize("form", [None, "numpy"])
@pytest.mark.parametrize("kind", ["arrow", "lists"])
def test_a_resume_reads_at_most_two_buffers_again(kind, form):
    read = []

    def counted(batch):
        read.append(len(batch["number"]))
        return streams.with_ids(batch)

    stream = pack(streams.source(kind, 12_000, function=counted)).with_format(form)
    stopped = pickle.loads(pickle.dumps(pack(streams.source(kind, 12_000)))).with_format(form)
    running = iter(stopped)
    list(islice(running, 600))
    stream.load_state_dict(stopped.state_dict())
    read.clear()
    assert ids_of(islice(stream, 1)) == ids_of(islice(running, 1))
    assert 0 < sum(read) <= 2 * buffered.BUFFER_ROWS


def shuffled(stream):
    return stream.shuffle(seed=0, buffer_size=60)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_shuffled_source_resumes_exactly(kind, is_first):
    def source():
        return streams.source(kind, before=shuffled) if is_first else shuffled(streams.source(kind))

    blocks = with_stops(lambda: pack(source(), "concatenate"), [60, 3, 80])
    assert sum(blocks, []) == ids_in([row["number"] for row in source().with_format(None)])


def test_a_shuffled_source_has_a_small_state_and_is_not_read_from_its_start():
    read = []

    def counted(batch):
        read.append(len(batch["number"]))
        return streams.with_ids(batch)

    def make():
        return pack(shuffled(streams.source("lists", 7000, 1, counted)))

    stopped, stream = make(), make()
    running = iter(stopped)
    list(islice(running, 300))
    assert len(json.dumps(state := stopped.state_dict())) < 5000
    expected = ids_of(islice(running, 1))
    stream.load_state_dict(state)
    read.clear()
    assert ids_of(islice(stream, 1)) == expected
    assert sum(read) <= 3 * buffered.BUFFER_ROWS


@pytest.mark.parametrize("step", ["map", "filter"])
def test_a_later_step_resumes_too(step):
    def make():
        packed = pack(streams.source("arrow"))
        return (
            packed.map(dict)
            if step == "map"
            else packed.filter(lambda b: b["input_ids"][0] % 3 > 0)
        )

    assert with_stops(make, [5, 40, 30]) == ids_of(make())


def test_reading_held_out_rows_meanwhile_does_not_spoil_the_state():
    source = streams.source("lists")
    expected = ids_of(pack(source.skip(10)))
    stream = pack(source.skip(10))
    running = iter(stream)
    blocks = ids_of(islice(running, 5))
    list(source.take(10))
    blocks += ids_of(islice(running, 120))
    resumed = pack(source.skip(10))
    resumed.load_state_dict(stream.state_dict())
    assert blocks + ids_of(resumed) == expected


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_skip_and_take_hold_under_shuffle_and_epochs(is_shuffled):
    source = streams.source("lists", 600, 6)
    source = source.shuffle(seed=1, buffer_size=50) if is_shuffled else source
    for part in (source.take(100), source.skip(100)):
        expected = ids_in(sorted(row["number"] for row in part))
        stream = pack(part).shuffle(seed=2, buffer_size=10)
        for epoch in range(2):
            stream.set_epoch(epoch)
            assert sorted(sum(ids_of(stream), [])) == expected


@pytest.mark.skipif(MAJOR < "5", reason="only a shuffled stream had epochs")
def test_each_epoch_has_its_own_order():
    assert ids_of(streams.packed("typed", None, 0)) != ids_of(streams.packed("typed", None, 1))


@pytest.mark.skipif(MAJOR < "5", reason="nodes had equal numbers of shards")
def test_workers_of_nodes_with_unequal_numbers_of_shards():
    source = streams.source("typed", 100, 5)
    nodes = [pack(split_dataset_by_node(source, rank, 2, "shards")) for rank in range(2)]
    shares = [node.shard(3, at, False) for node in nodes for at in range(node.num_shards)]
    assert sorted(id for share in shares for ids in ids_of(share) for id in ids) == ids_in(
        range(100)
    )


def test_a_state_of_other_blocks_or_a_later_release_is_refused():
    stream = pack(streams.source("typed"))
    state = json.dumps(stream.state_dict())
    for old, new, message in [
        ("block_size=64", "block_size=32", "saved with block_size=32"),
        ('"version": 2', '"version": 3', "newer hfplug"),
    ]:
        stream.load_state_dict(json.loads(state.replace(old, new)))
        with pytest.raises(ValueError, match=message):
            next(iter(stream))


@pytest.mark.parametrize("path", STATES, ids=lambda path: path.stem)
def test_stored_states_resume_and_can_be_saved_again(path):
    for stored in json.loads(path.read_bytes()):
        first, second = (streams.packed(*stored["case"]) for _ in range(2))
        first.load_state_dict(stored["state"])
        running = iter(first)
        blocks = list(islice(running, 30))
        second.load_state_dict(first.state_dict())
        assert streams.digest([*blocks, *second]) == stored["rest"]
