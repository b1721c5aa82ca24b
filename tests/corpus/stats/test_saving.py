import pickle
from pathlib import Path

import hfplug
from tests.corpus.read.writing import byte_tokenizer


def test_a_result_saves_under_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    result = hfplug.stats(["Hello"], byte_tokenizer())
    result.save("~/stats.json")
    assert (tmp_path / "stats.json").exists() and hfplug.load_stats("~/stats.json") == result


def test_every_part_of_a_result_shows_saves_and_pickles(tmp_path):
    rows = [{"text": "Hello " * n, "kind": "ab"[n % 2]} for n in range(1, 9)]
    results = hfplug.stats(rows, [byte_tokenizer()], group_by="kind", sample=0.9)
    estimate = results["tokenizer"] + results["tokenizer"]
    for result in (results, estimate, estimate.sample, estimate.sample.by_group["a"]):
        assert "Tokens per document" in repr(result)
        result.save(tmp_path / "stats.json")
        assert hfplug.load_stats(tmp_path / "stats.json") == result
        assert pickle.loads(pickle.dumps(result)) == result


def test_a_result_that_the_first_release_pickled():
    tests = Path(__file__).parents[2]
    old = pickle.loads((tests / "data" / "statistics-0.1.0.pickle").read_bytes())
    rows = [{"text": "the cat " * n, "kind": "ab"[n % 2]} for n in range(1, 9)]
    tokenizers = {"bpe": tests / "compat" / "v1" / "tokenizer"}
    new = hfplug.stats(rows, tokenizers, group_by="kind", sample=1)
    assert old == new and repr(old) == repr(new) and old + old == new + new
