import multiprocessing
import os
import sys
from types import SimpleNamespace

import multiprocess
import pytest

import hfplug
from hfplug.parallel import cores


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine of 16 cores, with the cgroup files that the test writes."""
    monkeypatch.delenv("HFPLUG_WORKERS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return write


V1 = {"own": "4:memory:/x\n2:cpu,cpuacct:/docker/abc", "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"own": "0::/", "cpu.max": "max 100000"}, 16),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"own": "0::/", "cpu.max": "9900000 100000"}, 16),
        ({"own": "0::/a/b", "a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        (V1 | {"cpu/cpu.cfs_quota_us": "-1"}, 16),
        (V1 | {"cpu/cpu.cfs_quota_us": "50000"}, 1),
    ],
)
def test_the_default_respects_affinity_and_quotas(cgroups, files, expected):
    cgroups(files)
    assert cores.resolve_workers(None) == expected


def test_the_argument_wins_over_the_variable_which_wins_over_the_default(cgroups, monkeypatch):
    assert cores.resolve_workers(None, default_at_most=8) == 8
    monkeypatch.setenv("HFPLUG_WORKERS", " 12 ")
    assert cores.resolve_workers(None, default_at_most=8) == 12
    assert cores.resolve_workers(3) == 3


@pytest.mark.parametrize(("ranks", "expected"), [("4", 4), ("32", 1), ("0", 16), ("", 16)])
def test_the_ranks_of_a_launcher_divide_the_cores(cgroups, monkeypatch, ranks, expected):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert cores.resolve_workers(None) == expected


def test_a_system_without_affinity_or_cgroups(cgroups, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    assert cores.usable_cores() == os.cpu_count()


@pytest.mark.parametrize("bad", [0, -1, 1.5, "two", True])
def test_a_bad_number_is_refused_at_once(bad, gpt2, monkeypatch):
    with pytest.raises(ValueError, match="workers is .* whole number"):
        hfplug.Tokenizer(gpt2._core.source, workers=bad)
    monkeypatch.setenv("HFPLUG_WORKERS", str(bad))
    with pytest.raises(ValueError, match="HFPLUG_WORKERS is .* whole number"):
        hfplug.Tokenizer(gpt2._core.source)


@pytest.mark.parametrize("library", [multiprocess, multiprocessing])
def test_a_pools_worker_never_nests(library):
    with library.get_context("spawn").Pool(1) as workers:
        assert workers.apply(cores.resolve_workers, (4,)) == 1


def test_another_child_process_is_sequential_unless_told(cgroups, monkeypatch):
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    assert [cores.resolve_workers(None), cores.resolve_workers(4)] == [1, 4]


@pytest.mark.parametrize(("mode", "expected"), [(0, 4), (1, 1)])
def test_a_ray_worker_never_nests_but_its_driver_may(mode, expected, monkeypatch):
    context = SimpleNamespace(worker=SimpleNamespace(mode=mode))
    ray = SimpleNamespace(
        WORKER_MODE=1, is_initialized=lambda: True, get_runtime_context=lambda: context
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    assert cores.resolve_workers(4) == expected
