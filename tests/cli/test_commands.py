import io
import json
import subprocess
import sys

import pytest

import hfplug
from hfplug.cli.main import COMMANDS, main
from hfplug.parallel.batch.scheduler import Scheduler
from tests import references
from tests.corpus.read.writing import write

TEXTS = ["Hello, world", "naïve café", ""]


@pytest.fixture
def run(capsys):
    def run(*words):
        try:
            code = main([*map(str, words), "-t", str(references.tokenizer_path("bert"))])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def corpus(tmp_path):
    return write(tmp_path / "a.jsonl", [{"text": text, "g": "x"} for text in [None, *TEXTS]])


def tokens_of(texts, special=True):
    return sum(map(len, references.reference_ids("bert", texts, special)))


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("command", ["count", "stats", "verify"])
def test_totals_for_scripts_and_for_people(run, corpus, command, special):
    flags = [] if special else ["--no-special-tokens"]
    code, out, _ = run(command, corpus, "--json", *flags)
    result = json.loads(out)
    assert (code, result["documents"], result["bytes"]) == (0, 3, 24)
    assert (result["tokens"], result["add_special_tokens"]) == (tokens_of(TEXTS, special), special)
    _, out, _ = run(command, corpus, *flags)
    assert "included" in out and ("not included" in out) != special


@pytest.mark.parametrize(
    ("content", "flags", "texts"),
    [
        ("a b\nc\n", [], ["a b\nc\n"]),
        ("a b\nc\n", ["--lines"], ["a b", "c"]),
        ("a\nb\n\nc", ["--separator", r"\n\n"], ["a\nb", "c"]),
        ('{"text":"a"}\n{"text":"b"}\n', [], ["a", "b"]),
        ("text\na\n", ["--input-format", "csv"], ["a"]),
        ('["a"]', ["--input-format", "json"], ["a"]),
    ],
)
def test_standard_input(run, monkeypatch, content, flags, texts):
    stream = io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode())))
    monkeypatch.setattr(sys, "stdin", stream)
    result = json.loads(run("count", "-", "--json", *flags)[1])
    assert (result["documents"], result["tokens"]) == (len(texts), tokens_of(texts))


def test_stats_compares_saves_and_reports(run, corpus, tmp_path):
    saved, page = tmp_path / "s.json", tmp_path / "r.html"
    flags = ["--group-by", "g", "--max-length", 4, "--save", saved, "--report", page, "--json"]
    result = json.loads(run("stats", corpus, *flags, "-t", references.tokenizer_path("gpt2"))[1])
    bert = result["tokenizers"][1]
    expected = {"max_length": 4, "documents_cut": 1, "tokens_lost": 1, "padding": 2}
    assert bert["truncation"] == bert["by_group"][0]["truncation"] == [expected]
    assert hfplug.load_stats(saved)[bert["tokenizer"]].tokens == bert["tokens"] == tokens_of(TEXTS)
    assert "<svg" in page.read_text("utf-8")


@pytest.mark.parametrize("command", ["count", "stats"])
def test_a_second_start_token_is_pointed_out(run, tmp_path, command):
    path = write(tmp_path / "a.txt", "[CLS] Hello")
    assert "twice. If they are rendered prompts, pass --no-special-tokens" in run(command, path)[2]


def test_a_sample_is_marked(run, tmp_path):
    path = write(tmp_path / "a.txt", "".join(f"line {n**3}\n" for n in range(99)))
    assert "estimate; 95% interval" in run("count", path, "--lines", "--sample", "50%")[1]
    result = json.loads(run("stats", path, "--lines", "--sample", "0.5", "--json")[1])
    assert result["is_estimate"] and result["sample"]["documents"] < result["documents"] == 99


def test_verify_fails_on_a_wrong_id(run, corpus, monkeypatch):
    encode = Scheduler.encode

    def spoiled(self, texts, row_template):
        rows = encode(self, texts, row_template)
        rows.ids[rows.bounds[1] + 1] += 1
        return rows

    monkeypatch.setattr(Scheduler, "encode", spoiled)
    code, out, _ = run("verify", corpus, "--limit", 2)
    assert code == 1
    assert "a.jsonl, document 2, position 1" in out


def test_bad_input_gets_one_message_and_code_2(run, tmp_path):
    path = write(tmp_path / "a\x1b.jsonl", '{"text":"a"}\n{"text\n')
    code, out, err = run("count", path)
    (message,) = [line for line in err.splitlines() if "warning" not in line]
    assert (code, out) == (2, "")
    assert r"a\x1b.jsonl, line 2" in message
    code, out, err = run("count", path, "--skip-bad", "--json")
    assert (code, json.loads(out)["skipped"]["count"]) == (0, 1)
    assert "line 2" in err


@pytest.mark.parametrize(
    "flags",
    [["--sample", "7"], ["--workers", "0"], ["--report", "no/such/r.html"], ["--encoding", "x"]],
)
def test_bad_arguments(run, corpus, flags):
    code, _, err = run("stats", corpus, *flags)
    assert code == 2 and flags[0] in err.splitlines()[-1]


def test_an_output_never_replaces_an_input(run, corpus):
    before = corpus.read_bytes()
    assert run("stats", corpus.parent, "--save", corpus)[0] == 2
    assert corpus.read_bytes() == before


def test_help_has_examples_and_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from hfplug.cli.main import main
for words in [[], *([command] for command in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
assert not {{"numpy", "pyarrow", "datasets", "rich"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("examples:") == len(COMMANDS) + 1
