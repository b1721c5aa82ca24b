"""Totals for each source."""

import json

import pytest

import hfplug
from hfplug.cli.main import main
from tests import references
from tests.corpus.read.writing import write

TEXTS = {
    "prose/a.jsonl": ["Un été", None, "at sea"],
    "prose/b.csv": ["Ahoy"],
    "code.json": ["x = 1"],
}


@pytest.fixture
def sources(tmp_path):
    """Each source's path, with its documents, bytes and tokens."""
    for name, texts in TEXTS.items():
        write(tmp_path / name, [{"text": text} for text in texts])
    totals = {}
    for source in ("prose", "code.json"):
        texts = [t for name, own in TEXTS.items() if name.startswith(source) for t in own if t]
        tokens = sum(map(len, references.reference_ids("gpt2", texts)))
        totals[tmp_path / source] = (len(texts), len("".join(texts).encode()), tokens)
    return totals


def totals_of(stats):
    return {name: (s.documents, s.bytes, s.tokens) for name, s in stats.by_source.items()}


def test_stats_of_each_source(sources, gpt2, tmp_path):
    both = hfplug.stats(list(sources), gpt2)
    first, second = (hfplug.stats(source, gpt2) for source in sources)
    both.save(tmp_path / "stats.json")
    for stats in (both, first + second, hfplug.load_stats(tmp_path / "stats.json")):
        assert totals_of(stats) == {str(path): totals for path, totals in sources.items()}
    assert "By source" in repr(both) and "By source" not in repr(first)
    assert both.to_pandas(by="source")["tokens"].tolist() == [first.tokens, second.tokens]
    few = hfplug.stats(list(sources), gpt2, max_files=1)
    assert few.by_source["(other sources)"].tokens == second.tokens


@pytest.mark.parametrize("command", ["count", "stats"])
def test_the_commands(sources, capsys, command):
    words = [command, *map(str, sources), "-t", references.HUB["gpt2"]]
    assert main([*words, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["by_source"]
    found = [(row["name"], (row["documents"], row["bytes"], row["tokens"])) for row in rows]
    assert found == [(str(path), totals) for path, totals in sources.items()]
    assert main(words) == 0
    table = capsys.readouterr().out.partition("By source")[2]
    assert all(str(path) in table for path in sources)
