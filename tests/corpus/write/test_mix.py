import json
import shutil
import tempfile
from collections import Counter
from functools import partial
from itertools import count
from math import ceil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.cli.main import main
from hfplug.errors import OutputError
from tests.corpus.write.corpora import GPT2_EOS, TEXTS, numbers_in, save_numbers
from tests.corpus.write.killing import killed_at
from tests.corpus.write.readers import FORMATS, contents, read_folder, read_parquet
from tests.references import reference_ids

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

NUMBERS = {"a": range(100, 400), "b": range(10_000, 10_100)}  # of 4 and of 6 ids
mix = partial(hfplug.mix, workers=1)


@pytest.fixture(scope="module")
def outputs(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    run = partial(hfplug.tokenize, tok=tiny, eos_token="$", min_shards=3, workers=1)
    a, b = (save_numbers(folder / f"{name}.jsonl", numbers) for name, numbers in NUMBERS.items())
    return run(a, output=folder / "a").folder, run(b, output=folder / "b", format="llmc").folder


@settings(max_examples=20)
@given(
    weights=st.tuples(st.floats(0.1, 9), st.integers(1, 9)),
    share=st.none() | st.floats(0.01, 1),
    max_epochs=st.sampled_from([0.5, 1, 2.5]),
    seed=st.integers(0, 9),
)
def test_shares_and_the_total_hold_to_one_document(outputs, weights, share, max_epochs, seed):
    shares = [weight / sum(weights) for weight in weights]
    most = min(1200 * max_epochs / shares[0], 600 * max_epochs / shares[1])
    tokens = share and int(most * share)
    with tempfile.TemporaryDirectory() as out:
        weighted = dict(zip(outputs, weights, strict=True))
        result = mix(weighted, out, tokens=tokens, max_epochs=max_epochs, seed=seed, min_shards=2)
        copies = Counter(numbers_in(read_folder(Path(out), "parquet")))
        sources = json.loads(Path(out, "__hfplug__/manifest.json").read_bytes())["sources"]
    for numbers, length, own, source in zip(NUMBERS.values(), (4, 6), shares, sources, strict=True):
        drawn = [copies.pop(number, 0) for number in numbers]
        assert abs(sum(drawn) * length - own * (tokens or most)) <= length
        assert max(drawn) - min(drawn) <= 1 and max(drawn) <= ceil(max_epochs)
        assert source["tokens"] == sum(drawn) * length
        assert source["epochs"] == pytest.approx(sum(drawn) / len(numbers))
    assert not copies and result.tokens == sum(source["tokens"] for source in sources)


def test_documents_are_drawn_from_all_over_and_shuffled(outputs, tmp_path):
    def drawn(seed):
        out = mix(outputs[0], tmp_path / str(seed), tokens=400, seed=seed, min_shards=2).folder
        return numbers_in(read_folder(out, "parquet"))

    first = drawn(1)
    assert np.histogram(first, 4, (100, 400))[0].min() > 15
    assert abs(np.corrcoef(first, range(100))[0, 1]) < 0.25 and set(first) != set(drawn(2))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("options", [{"append_eos": False}, {"block_size": 50, "merge": True}])
def test_any_layout_gives_its_documents_back(source, tmp_path, out, gpt2, format, options):
    """These texts quote the end-of-text token, so it does not tell where they end."""
    options = options | {"format": format, "validation": 0.3, "min_shards": 3, "workers": 1}
    first = hfplug.tokenize(source, gpt2, tmp_path / "first", **options)
    result = mix(first.folder, out, format="megatron")
    expected = [[*row, GPT2_EOS] for row in reference_ids("gpt2", TEXTS)]
    assert sorted(read_folder(out, "megatron")) == sorted(expected)
    assert result.validation_documents == first.validation_documents


def test_held_out_documents_stay_so_and_keep_their_columns(outputs, tiny, tmp_path, out):
    source = save_numbers(tmp_path / "c.jsonl", range(500, 600))
    first = hfplug.tokenize(source, tiny, tmp_path / "c", validation=0.3, keep="text").folder
    held_out = sorted(numbers_in(read_parquet(first / "validation-000000.parquet")))
    mix({first: 1, outputs[0]: 1}, out, max_epochs=3, eos_token=0)
    assert sorted(numbers_in(read_parquet(out / "validation-000000.parquet"))) == held_out
    assert not set(held_out) & set(numbers_in(read_parquet(out / "train-000000.parquet")))
    table = pq.read_table(mix(first, tmp_path / "alone").folder).to_pydict()
    assert numbers_in(table["input_ids"]) == list(map(int, table["text"]))


@pytest.mark.parametrize("other", [{}, {"validation": 0.1, "format": "llmc", "eos_token": "$"}])
@pytest.mark.parametrize("max_epochs", [0.5, 2])
def test_what_one_source_holds_out_no_other_trains_on(tiny, tmp_path, out, other, max_epochs):
    run = partial(hfplug.tokenize, tok=tiny, workers=1)
    source = save_numbers(tmp_path / "a.jsonl", range(100, 200))
    a = run(source, output=tmp_path / "a", validation=0.4).folder
    source = save_numbers(tmp_path / "b.jsonl", range(150, 250))
    b = run(source, output=tmp_path / "b", min_shards=2, **other).folder
    result = mix([a, b], out, max_epochs=max_epochs)
    train, held_out = (
        set(numbers_in(read_parquet(out / f"{split}-000000.parquet")))
        for split in ("train", "validation")
    )
    assert held_out >= set(numbers_in(read_parquet(a / "validation-000000.parquet")))
    assert not train & held_out and "another source holds out" in result.notes[-1]
    assert max_epochs < 1 or train | held_out == set(range(100, 250))
    drawn = sum(source["tokens"] for source in result.sources.values())
    assert drawn == result.tokens - result.validation_tokens


def test_workers_and_kills_change_no_byte(outputs, out, undisturbed):
    run = partial(mix, dict.fromkeys(outputs, 1), block_size=16, format="megatron", min_shards=3)
    expected = undisturbed(partial(run, workers=2))
    for step in count(0, 7):
        shutil.rmtree(out, ignore_errors=True)
        if not killed_at(step, partial(run, out)):
            break
        assert run(out).dropped < 16 and contents(out) == expected
    assert step > 20 and run(out).written == 0
    with pytest.raises(OutputError, match="other weights"):
        run(out, tokens=100)


def test_what_cannot_be_mixed_is_refused_before_any_work(outputs, tiny, gpt2, tmp_path, out):
    a, b = outputs
    other = hfplug.tokenize(["1"], gpt2, tmp_path / "other").folder
    no_end = hfplug.tokenize(["1"], tiny, tmp_path / "no end").folder
    half = hfplug.tokenize(
        a.with_suffix(".jsonl"), tiny, tmp_path / "h", min_shards=2, world_size=2
    )
    damaged = shutil.copytree(b, tmp_path / "damaged")
    (damaged / "shard-000001.bin").write_bytes((b / "shard-000001.bin").read_bytes()[::-1])
    for sources, options, message in [
        ({a: 1, b: 1}, {"tokens": 1300}, "/b is too small.* 1.08 epochs.* at most 1,200"),
        ([a, other], {}, "different tokenizers"),
        ([a, half.folder], {}, "is not finished"),
        ([a, tmp_path], {}, "holds no output"),
        ([a, damaged], {}, "shard-000001.bin is damaged"),
        ([a, a / "../a"], {}, "named twice"),
        ([a, out], {}, "would replace the source"),
        ({a: -1}, {}, "above 0"),
        (a, {"max_epochs": 0}, "above 0"),
        (a, {"eos_token": 1}, "different ids"),
        (no_end, {"format": "nanogpt"}, "Give the id itself"),
    ]:
        with pytest.raises(ValueError, match=message):
            mix(sources, out, **options)
    assert not out.exists()


def test_a_mix_is_measured_and_mixed_again(gpt2, source, tmp_path):
    first = hfplug.tokenize(source, gpt2, tmp_path / "first", workers=1)
    mixed = mix(first.folder, tmp_path / "mixed", max_epochs=2)
    assert hfplug.stats(mixed.folder, gpt2, workers=1).tokens == 2 * first.tokens
    assert mix(mixed.folder, tmp_path / "again").tokens == 2 * first.tokens
    assert mix(mixed.folder, tmp_path / "tiny", tokens=1).complete


def test_the_command(outputs, out, capsys):
    words = ["mix", f"{outputs[0]}=0.5", f"{outputs[1]}=25%", "-o", str(out), "--workers=1"]
    assert main([*words, "--tokens", "9e3"]) == 2 and "--max-epochs" in capsys.readouterr().err
    assert main([*words, "--tokens", "0.9k"]) == 0
    assert "/b: 50 documents, 300 tokens, 0.5 epochs" in capsys.readouterr().out
