"""A source that changes during a run gives no result."""

import pytest

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.stats import measuring
from hfplug.errors import SourceError
from tests import references
from tests.corpus.read.writing import write


@pytest.fixture(params=["a.jsonl", "a.parquet"])
def name_of_file(request):
    return request.param


@pytest.fixture(params=["before", "after"])
def changing(request, name_of_file, tmp_path, monkeypatch):
    """A file that is rewritten once it is listed, before or after its rows are read."""
    path, scan = write(tmp_path / name_of_file, [{"text": "one"}] * 3), measuring.scan

    def scan_beside_a_writer(*arguments):
        totals = scan(*arguments) if request.param == "after" else None
        write(path, [{"text": "another"}] * 5)
        return totals or scan(*arguments)

    monkeypatch.setattr(measuring, "scan", scan_beside_a_writer)
    return path


def test_stats_stops(changing, gpt2):
    with pytest.raises(SourceError, match=f"{changing.name} changed"):
        hfplug.stats(changing, gpt2, progress=False)


@pytest.mark.parametrize("command", ["count", "stats"])
def test_the_commands_stop(changing, command, capsys):
    assert main([command, str(changing), "-t", references.HUB["gpt2"], "--json"]) != 0
    output = capsys.readouterr()
    assert f"{changing.name} changed" in output.err and not output.out
