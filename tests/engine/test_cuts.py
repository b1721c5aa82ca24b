"""Cuts by the automaton are safe, and nearly as fine as the pattern's own pieces."""

import os
import random
import re

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

import hfplug
from hfplug.engine.encoder import SPAN, SPARE
from hfplug.errors import UnsupportedError
from tests import references
from tests.engine import checks
from tests.engine.random_pipelines import (
    PATTERNS,
    random_added_token,
    random_pre_tokenizer,
    random_regex,
    random_text,
)
from tests.engine.test_random_pipelines import unless_it_panics

PIPELINES = int(os.environ.get("HFPLUG_TEST_PIPELINES", 100 if hfplug.COMPILED else 4))


def chunks(backend, text):
    """The chunks of one span, as the encoder looks them up."""
    encoder, data = backend._idle.encoder, text.encode()
    assert len(data) <= SPAN
    encoder.cutter.find(data + SPARE, 0, len(data), True, encoder.chunks)
    count, encoder.chunks.count = encoder.chunks.count, 0
    return [data[encoder.chunks.start(n) : encoder.chunks.end(n)].decode() for n in range(count)]


def following_a_pattern(rng):
    """A pipeline of the kind that gets an automaton."""
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    choices = [normalizers.NFC(), normalizers.NFKC(), normalizers.NFD(), normalizers.Lowercase()]
    choices += [normalizers.Prepend("a "), normalizers.StripAccents(), normalizers.Replace("b", "")]
    tokenizer.normalizer = normalizers.Sequence(rng.sample(choices, rng.choice([0, 0, 1, 2])))
    pattern = rng.choice([rng.choice(PATTERNS[:3]), f"{random_regex(rng)}|{random_regex(rng)}"])
    split = pre_tokenizers.Split(Regex(pattern), rng.choice(["isolated"] * 3 + ["removed"]))
    steps = [random_pre_tokenizer(rng) for _ in range(rng.choice([0, 0, 1, 2]))]
    steps.insert(rng.randint(0, len(steps)), split)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def random_case(rng):
    """Each true piece is a token of its own, so that any other piece shows as a wrong id."""
    tokenizer = following_a_pattern(rng)
    added = [random_added_token(rng) for _ in range(rng.choice([0, 1, 2, 4]))]
    added = list({token.content: token for token in added}.values())
    glue = ["", *(token.content[:size] for token in added for size in (2, 9))]
    texts = ["".join(random_text(rng, 12) + rng.choice(glue) for _ in range(12)) for _ in range(40)]
    tokenizer.add_tokens(added)
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    trained = Tokenizer.from_str(tokenizer.to_str())  # which numbers the added tokens anew
    trained.encode_batch_fast(texts)
    return trained, texts


@pytest.mark.parametrize("seed", range(PIPELINES))
def test_cuts_by_a_random_pattern_are_safe(seed):
    rng = random.Random(seed)
    while (case := unless_it_panics(random_case, rng)) is None:
        pass
    reference, texts = case
    try:
        backend = checks.native(reference)
    except UnsupportedError as error:
        assert re.search("normalize to nothing|too large|an assertion before", str(error))
        pytest.skip(str(error))
    expected = checks.assert_same_ids(backend, reference, texts)
    assert [checks.encode_in_parts(backend, text) for text in texts[:8]] == expected[:8]
    checks.assert_same_alignment(backend, reference, texts[:8])


@pytest.mark.parametrize("name", ["gpt2", "llama3", "qwen3", "gptoss"])
def test_code_has_nearly_a_chunk_for_each_piece(name):
    backend, reference = references.load(name)._core.backend, references.reference(name)
    texts = [text[:1500] for text in references.library_texts(250_000)]
    pieces = sum(len(reference.pre_tokenizer.pre_tokenize_str(text)) for text in texts)
    assert sum(len(chunks(backend, text)) for text in texts) > 0.9 * pieces


def test_a_long_piece_is_cut_where_no_token_spans():
    reference = Tokenizer(models.BPE({letter: id for id, letter in enumerate("acgt")}, []))
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend = checks.native(reference)
    assert len(checks.parts(backend, "acgt" * 50)) > 100
    checks.assert_same_ids(backend, reference, ["acgt" * 1100])


def test_cuts_that_a_pair_cannot_see():
    backend = references.load("llama3")._core.backend
    right = [
        "go",
        " end",
        "_of",
        ";\n",
        "\t",
        "\treturn",
        " (*",
        "p",
        ",",
        "123",
        "45",
        " ",
        " мир",
    ]
    assert chunks(backend, "".join(right)) == right
