"""The examples run, and prepare what an unplugged tokenizer prepares."""

import runpy
from pathlib import Path

import datasets
import pytest
from transformers import AutoTokenizer

from tests import references

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run(monkeypatch):
    load = AutoTokenizer.from_pretrained

    def load_once(name):
        with monkeypatch.context() as inner:
            inner.setattr(AutoTokenizer, "from_pretrained", load)
            return references.auto_tokenizer(name)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", load_once)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("sentence_pairs", "[CLS] Nobody ordered the soup. [SEP]"),
        ("ner_labels", "('flew', 0)"),
        ("qa_stride", "' beside the old water tower'"),
    ],
)
def test_recipe(run, capsys, example, printed):
    names = run(example)
    assert printed in capsys.readouterr().out
    ds = datasets.Dataset.from_dict(names["DATA"])
    actual = names["prepare"](names["tokenizer"], ds)
    expected = names["prepare"](AutoTokenizer.from_pretrained(names["MODEL"]), ds)
    assert actual.features == expected.features
    assert actual[:] == expected[:]


def test_causal_lm(run):
    names = run("causal_lm")
    tokenizer, texts, size = names["tokenizer"], names["TEXTS"], names["BLOCK_SIZE"]
    ids = [id_ for text in texts for id_ in [*tokenizer.encode(text), tokenizer.eos_token_id]]
    blocks = names["prepare"](tokenizer, datasets.Dataset.from_dict({"text": texts}))[:]
    expected = [ids[at : at + size] for at in range(0, len(ids) - size + 1, size)]
    assert blocks["input_ids"] == blocks["labels"] == expected
