import ipaddress
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

import hfplug
from hfplug.cli.main import main
from hfplug.errors import SourceError
from hfplug.parallel.ray_internals import private_nodes
from hfplug.parallel.tasks.progress import report_progress
from hfplug.parallel.tasks.ray import run_ray_tasks
from tests.corpus.write.corpora import TEXTS, save_jsonl
from tests.corpus.write.readers import contents, read_folder
from tests.references import reference_ids, tokenizer_path

NOTICE_DEATHS_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}


@pytest.fixture(scope="module")
def cluster():
    with private_nodes():
        nodes = Cluster()
        try:
            nodes.add_node(include_dashboard=False, _system_config=NOTICE_DEATHS_SOON)
            nodes.add_node()
            ray.init(nodes.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture
def source(tmp_path):
    return save_jsonl(tmp_path / "texts.jsonl", TEXTS * 10)


def test_with_no_address_a_private_ray_is_started(source, tmp_path):
    command = [sys.executable, "-m", "hfplug", "tokenize", source, "-t", tokenizer_path("gpt2")]
    command += ["-o", tmp_path / "out", "--min-shards=3", "--executor=ray", "--workers=1"]
    process = psutil.Popen(command, env=os.environ | {"RAY_ADDRESS": ""}, stderr=subprocess.PIPE)
    listening = set()
    while process.poll() is None:
        try:
            for each in [process, *process.children(recursive=True)]:
                listening |= {c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"}
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.3)
    assert process.returncode == 0, process.communicate()[1]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert read_folder(tmp_path / "out", "parquet") == reference_ids("gpt2", TEXTS * 10)


def test_the_guard_stops_the_api_server_and_leaves_nothing_changed():
    before = dict(os.environ), Node.start_api_server
    with private_nodes():
        assert Node.start_api_server(None) is None
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert (dict(os.environ), Node.start_api_server) == before


@pytest.mark.parametrize(
    "name", ["node.Node.start_head_processes", "services.get_node_ip_address", "node.Node"]
)
def test_a_ray_that_cannot_be_guarded_is_not_started(name, monkeypatch):
    monkeypatch.setattr(f"ray._private.{name}", lambda: None)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(ConnectionError, match="cannot keep this version of Ray"):
        list(run_ray_tasks(abs, [1]))


def test_tasks_keep_their_order_and_the_function_is_sent_once(cluster):
    seen = []

    def note(task):
        seen.append(task)
        return task, os.getpid(), len(seen)

    results = list(run_ray_tasks(note, range(30), 4))
    assert [task for task, _, _ in results] == list(range(30))
    assert sum(calls == 1 for _, _, calls in results) == len({pid for _, pid, _ in results})


def test_progress_arrives_with_the_results(cluster):
    amounts = []
    assert list(run_ray_tasks(report_progress, [3, 4], 2, amounts.append)) == [None, None]
    assert amounts == [3, 4]


def test_bad_input_keeps_its_message(cluster, source, gpt2, tmp_path):
    source.write_text(source.read_text() + "{broken\n")
    with pytest.raises(SourceError, match=rf"^\S*texts.jsonl, line {10 * len(TEXTS) + 1}"):
        hfplug.tokenize(source, gpt2, tmp_path / "out", min_shards=2, executor="ray")


@pytest.mark.parametrize("command", ["count", "stats"])
def test_count_and_stats(cluster, source, command, capsys, monkeypatch):
    used = []

    def watched(*args, **options):
        used.append(args)
        return run_ray_tasks(*args, **options)

    monkeypatch.setattr("hfplug.parallel.tasks.ray.run_ray_tasks", watched)
    words = [
        command,
        str(source),
        str(shutil.copy(source, f"{source}.jsonl")),
        "-t",
        str(tokenizer_path("gpt2")),
        "--json",
    ]
    assert main([*words, "--executor", "ray"]) == 0
    on_ray = json.loads(capsys.readouterr().out)
    assert main([*words, "--workers", "1"]) == 0
    assert len(used) == 1 and on_ray == json.loads(capsys.readouterr().out)
    assert on_ray["tokens"] == 20 * sum(map(len, reference_ids("gpt2", TEXTS)))


def test_a_command_joins_the_cluster_at_an_address(cluster, source, tmp_path):
    command = [sys.executable, "-m", "hfplug", "tokenize", source, "-t", tokenizer_path("gpt2")]
    jobs = len(ray._private.state.jobs())
    subprocess.run([*command, "-o", tmp_path / "out", "--ray-address", cluster.address], check=True)
    assert len(ray._private.state.jobs()) == jobs + 1
    assert read_folder(tmp_path / "out", "parquet") == reference_ids("gpt2", TEXTS * 10)


def test_a_shuffle_is_divided_into_tasks(cluster, source, gpt2, tmp_path):
    options = {"min_shards": 5, "shuffle": True, "validation": 0.3, "keep": ["text"]}
    local = hfplug.tokenize(source, gpt2, tmp_path / "local", workers=1, **options)
    assert hfplug.tokenize(source, gpt2, tmp_path / "ray", executor="ray", **options).written == 5
    assert contents(tmp_path / "ray") == contents(local.folder)


def test_workers_write_to_a_store(cluster, source, gpt2, tmp_path):
    """fsspec's `local://` takes the way of an object store, with no server to set up."""
    options = {"min_shards": 5, "shuffle": True, "block_size": 64}
    local = hfplug.tokenize(source, gpt2, tmp_path / "local", workers=1, **options)
    hfplug.tokenize(source, gpt2, f"local://{tmp_path}/store", executor="ray", **options)
    assert contents(tmp_path / "store") | {"__hfplug__/gate.lock": b""} == contents(local.folder)


def test_ray_data(cluster, gpt2):
    texts = [*TEXTS, "long " * 300_000]  # enough to start a pool, were that allowed
    blocks = ray.data.from_items([{"text": text} for text in texts], override_num_blocks=6)

    def inspect(batch):
        from hfplug.backends.loading import _recent

        state = [os.getpid(), *map(id, _recent.values())]
        assert not psutil.Process().children()
        return batch.append_column("state", [[state] * len(batch)])

    for function in (hfplug.tokenize_fn(gpt2), hfplug.count_fn(gpt2), inspect):
        blocks = blocks.map_batches(function, batch_format="pyarrow", batch_size=None)
    rows = sorted(blocks.take_all(), key=lambda row: row["text"])
    expected = reference_ids("gpt2", sorted(texts))
    assert [list(row["input_ids"]) for row in rows] == expected
    assert [row["n_tokens"] for row in rows] == list(map(len, expected))
    # Each worker has built one engine, and kept it for all its blocks.
    states = {tuple(row["state"]) for row in rows}
    assert len(states) == len({pid for pid, _ in states})


def test_a_node_is_killed_mid_run(cluster, source, gpt2, tmp_path):
    def node_id(_):
        time.sleep(0.2)
        return ray.get_runtime_context().get_node_id()

    assert any(len(set(run_ray_tasks(node_id, range(10)))) == 2 for _ in range(20))
    options = {"format": "megatron", "min_shards": 120}
    local, out = hfplug.tokenize(source, gpt2, tmp_path / "local", **options), tmp_path / "ray"
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(hfplug.tokenize, source, gpt2, out, executor="ray", **options)
        while len(list(out.glob("*.bin"))) < 8 and not run.done():
            time.sleep(0.005)
        assert not run.done()
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        assert run.result().complete
    assert contents(out) == contents(local.folder)
