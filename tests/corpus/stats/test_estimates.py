import numpy as np
import pytest

import hfplug
from hfplug.corpus.stats.estimate import Moments, RatioEstimate, _student_quantile
from hfplug.corpus.stats.figures import Figures
from tests.corpus.read.writing import write
from tests.corpus.stats.test_figures import measured


@pytest.fixture(scope="module")
def lines(library_texts):
    return [line for text in library_texts[:3] for line in text.splitlines()][:600]


@pytest.mark.parametrize(
    ("freedom", "tabled"),
    [(1, 12.7062), (2, 4.3027), (3, 3.1824), (5, 2.5706), (30, 2.0423), (120, 1.9799), (1e9, 1.96)],
)
def test_the_t_quantile_is_that_of_the_tables(freedom, tabled):
    assert _student_quantile(freedom) == pytest.approx(tabled, abs=1e-4)


def test_the_interval_covers_skewed_lengths_at_about_its_rate():
    random = np.random.default_rng(0)
    sizes = random.lognormal(8.5, 1.5, 1200).astype(np.int64) + 1
    tokens = (sizes * random.lognormal(-1, 0.2, len(sizes))).astype(np.int64)
    covered = 0
    for _ in range(400):
        chosen = random.random(len(sizes)) < 0.1
        sample = Figures(int(chosen.sum()), int(sizes[chosen].sum()), 0, int(tokens[chosen].sum()))
        moments = Moments.of(tokens[chosen], sizes[chosen], sizes[~chosen])
        low, high = RatioEstimate(sample, 0.1, moments).interval
        covered += low <= tokens.sum() <= high
    assert 0.92 <= covered / 400 <= 0.995


def test_an_estimate_is_seeded_marked_and_exact_where_it_can_be(lines, gpt2, tmp_path):
    path = write(tmp_path / "a.jsonl", [{"text": line} for line in [*lines, None]])
    exact = measured(path, gpt2, None)
    estimate = hfplug.stats(path, gpt2, sample=0.3, seed=1)
    assert estimate == hfplug.stats(path, gpt2, sample=0.3, seed=1, workers=1)
    assert estimate != hfplug.stats(path, gpt2, sample=0.3, seed=2)
    assert estimate.is_estimate and not exact.is_estimate
    assert "tokens (estimate)" in repr(estimate)
    assert (estimate.documents, estimate.bytes) == (exact.documents, exact.bytes)
    assert estimate.sample.documents == pytest.approx(0.3 * len(lines), rel=0.25)
    assert estimate.tokens == pytest.approx(exact.tokens, rel=0.1)
    assert estimate.interval[0] < estimate.tokens < estimate.interval[1]
    estimate.save(tmp_path / "saved.json")
    assert hfplug.load_stats(tmp_path / "saved.json") == estimate
    assert (estimate + estimate).documents == 2 * exact.documents


def test_a_sample_of_everything_is_the_truth(lines, bert):
    exact, estimate = hfplug.stats(lines, bert), hfplug.stats(lines, bert, sample=1)
    assert estimate.sample == exact
    assert estimate.interval == (exact.tokens, exact.tokens)


@pytest.mark.parametrize(
    ("share", "message"),
    [(0, "share"), (1000, "share"), (float("nan"), "share"), (1e-9, "too few")],
)
def test_a_sample_that_cannot_work(bert, share, message):
    with pytest.raises(ValueError, match=message):
        hfplug.stats(["a", "b"], bert, sample=share)
