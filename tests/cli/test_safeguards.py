"""Commands keep the user's files, ignore no choice, and load only what they need."""

import json
import shutil
import subprocess
import sys

import pytest

import hfplug
from hfplug.cli.main import main
from tests import references
from tests.corpus.read.writing import write

ROWS = [{"text": "Hello"}, {"text": None}, {"text": "world"}]


@pytest.fixture
def tokenizer():
    return ["-t", str(references.tokenizer_path("gpt2")), "--workers", "1"]


@pytest.fixture
def corpus(tmp_path):
    return write(tmp_path / "a.jsonl", ROWS)


def test_a_plan_does_not_replace_its_source(corpus, capsys):
    before = corpus.read_bytes()
    assert main(["plan", str(corpus), "-o", str(corpus)]) == 2
    assert "is an input" in capsys.readouterr().err and corpus.read_bytes() == before


def test_a_trained_tokenizer_does_not_replace_its_source(corpus, capsys):
    before = corpus.read_bytes()
    assert main(["train", str(corpus), "-o", str(corpus), "--overwrite"]) == 2
    assert "is an input" in capsys.readouterr().err and corpus.read_bytes() == before


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_a_bundle_is_not_counted_as_text(corpus, tmp_path, tokenizer, capsys, kind):
    bundle = shutil.make_archive(str(tmp_path / "all"), kind, tmp_path, corpus.name)
    assert main(["count", bundle, *tokenizer]) == 2
    assert "Unpack it" in capsys.readouterr().err


def test_tokenizing_nothing_is_pointed_out(corpus, tmp_path, tokenizer, capsys):
    corpus.write_text("")
    assert main(["tokenize", str(corpus), "-o", str(tmp_path / "out"), *tokenizer]) == 0
    assert "no documents" in capsys.readouterr().err


def test_python_callers_hear_of_files_left_out(corpus, tmp_path, gpt2):
    (tmp_path / "README.md").write_text("About")
    for call in (
        lambda: hfplug.stats(tmp_path, gpt2),
        lambda: hfplug.plan_shards(tmp_path),
        lambda: hfplug.train_bpe(tmp_path, 260),
        lambda: hfplug.tokenize(tmp_path, gpt2, tmp_path / "out"),
    ):
        with pytest.warns(UserWarning, match="README.md") as caught:
            call()
        assert len(caught) == 1


def test_a_report_does_not_replace_the_saved_result(corpus, tmp_path, tokenizer, capsys):
    both = str(tmp_path / "result")
    assert main(["stats", str(corpus), "--save", both, "--report", both, *tokenizer]) == 2
    assert "the file of --report" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--split", "--subset"])
def test_a_choice_that_files_do_not_offer_is_refused(corpus, tokenizer, capsys, flag):
    assert main(["count", str(corpus.parent), flag, "train", *tokenizer]) == 2
    assert f"Leave out {flag}" in capsys.readouterr().err


@pytest.mark.parametrize("inside", ["tokens", "."])
def test_output_inside_the_source_resumes(corpus, tokenizer, capsys, inside):
    words = ["tokenize", str(corpus.parent), "-o", str(corpus.parent / inside), "--json"]
    for written in (1, 0):
        assert main([*words, *tokenizer]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["documents"], result["written"]) == (3, written)


def test_plain_work_loads_no_slow_library(corpus, tmp_path, tokenizer):
    (tmp_path / "b.txt").write_text("Hello")
    (tmp_path / "c.csv").write_text("text\nHello\n")
    write(tmp_path / "d.parquet", ROWS)
    out = str(tmp_path / "out")
    commands = [["count"], ["stats", "--json"], ["tokenize", "-o", out, "--append-eos"]]
    script = f"""
import sys
from hfplug.cli.main import main
for words in {commands}:
    assert main([*words, *{[str(tmp_path), *tokenizer]}]) == 0
print(sorted({{"pandas", "tokenizers", "datasets"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["[]"], done.stderr
