"""Pipelines over real models give the same results with a plugged tokenizer."""

import runpy
from pathlib import Path

import pytest
from transformers import pipeline

import hfplug
from hfplug.integrations.transformers.internals import ENCODE

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["Zoë Müller loved Reykjavík.", "The talk by Acme Corp in New York City was dull 😴"]


@pytest.mark.parametrize(
    ("task", "model", "inputs", "calls"),
    [
        (
            "text-classification",
            SENTIMENT,
            [*TEXTS, {"text": TEXTS[0], "text_pair": TEXTS[1]}],
            [{}, {"batch_size": 2, "truncation": True, "max_length": 8}],
        ),
        (
            "token-classification",
            "dslim/bert-base-NER",
            TEXTS,
            [{}, {"aggregation_strategy": "first"}, {"aggregation_strategy": "max", "stride": 4}],
        ),
        ("fill-mask", "distilbert/distilbert-base-uncased", ["Café au [MASK]."], [{}]),
        ("feature-extraction", SENTIMENT, TEXTS, [{}]),
        (
            "text-generation",
            "distilbert/distilgpt2",
            TEXTS,
            [{"max_new_tokens": 5, "do_sample": False}],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" not in value else "",
)
def test_pipeline(task, model, inputs, calls, monkeypatch):
    original = pipeline(task, model=model, device="cpu")
    original.tokenizer.model_max_length = 16 if task == "token-classification" else 512
    tokenizer = hfplug.plug(original.tokenizer)
    plugged = pipeline(task, model=original.model, tokenizer=tokenizer, device="cpu")
    expected = [original(inputs, **options) for options in calls]
    monkeypatch.delattr(f"transformers.PreTrainedTokenizerFast.{ENCODE}")  # only ours is left
    assert [plugged(inputs, **options) for options in calls] == expected


def test_example(capsys):
    path = Path(__file__).parents[2] / "examples" / "sentiment_pipeline.py"
    runpy.run_path(str(path), run_name="__main__")
    labels = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert labels == ["POSITIVE", "NEGATIVE"]
