import copy
import json
import sys

import pyarrow as pa
import pytest
import transformers

import hfplug
from hfplug.cli.main import main
from hfplug.errors import MismatchError
from hfplug.verification import comparison
from hfplug.verification.references import Reference
from tests.references import HUB, auto_tokenizer, reference, reference_ids, tokenizer_path

FAULTY_TEXT = "é" * 60 + " and then the needle went in"


@pytest.fixture(scope="module")
def faulty():
    """A tokenizer whose reference, unlike its engine, has "the needle" as one token."""
    tok = hfplug.Tokenizer.from_file(tokenizer_path("bert"))
    tok._core.reference = copy.deepcopy(reference("bert"))
    tok._core.reference.add_tokens(["the needle"])
    return tok


def test_agreement_is_reported(bert, hard_texts):
    texts = [text for text in hard_texts if len(text) < 1000]
    report = hfplug.verify(bert, texts)
    assert report.ok and report and report.mismatches == []
    assert (report.documents, report.backend) == (len(texts), "native")
    assert report.tokens == sum(map(len, reference_ids("bert", texts)))
    assert hfplug.verify(bert, []).documents == 0


@pytest.mark.parametrize("container", [list, iter, pa.array])
@pytest.mark.parametrize("special", [True, False])
def test_each_mismatch_is_located(faulty, container, special, monkeypatch):
    monkeypatch.setattr(comparison, "_BATCH_ROWS", 4)
    monkeypatch.setattr(comparison, "_BATCH_BYTES", 100)
    texts = [FAULTY_TEXT if row in (1, 2, 7) else "fine" for row in range(9)]
    report = hfplug.verify(faulty, container(texts), special)
    assert not report.ok and not report and report.documents == 9
    assert [mismatch.document for mismatch in report.mismatches] == [1, 2, 7]
    [ids] = reference_ids("bert", [FAULTY_TEXT], special)
    first = report.mismatches[0]
    assert first.position == ids.index(reference("bert").token_to_id("the"))
    assert first.actual == ids[first.position :]
    assert first.expected[0] == faulty._core.reference.token_to_id("the needle")
    assert first.context == FAULTY_TEXT[FAULTY_TEXT.index("the needle") - 40 :]
    assert "3 of 9 documents differ" in str(report) and "document 7" in str(report)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("tokenize_fn", {}),
        ("tokenize_fn", {"truncation": True, "max_length": 50}),
        ("count_fn", {}),
        ("pack_fn", {"eos_token": "[MASK]"}),
    ],
)
def test_spot_checks_raise_on_a_mismatch_only(bert, faulty, function, options):
    make, batch = getattr(hfplug, function), {"text": ["word " * 99, FAULTY_TEXT]}
    assert make(bert, "text", verify=1, **options)(batch) == make(faulty, "text", **options)(batch)
    with pytest.raises(MismatchError, match="document 1"):
        make(faulty, "text", verify=1, **options)(batch)


def test_spot_checks_take_their_share():
    class Recorder(list):
        def encode_batch_fast(self, texts, **options):
            self.extend(texts)
            return reference("bert").encode_batch_fast(texts, **options)

    tok = hfplug.Tokenizer.from_file(tokenizer_path("bert"))
    tok._core.reference = Recorder()
    hfplug.count_fn(tok, "text", verify=0.1)({"text": ["a"] * 10_000})
    assert 800 < len(tok._core.reference) < 1200  # over six standard deviations


SPACED_DIGITS = ["no digits", "a  1", "b  2"]  # the file splits digits off, and AutoTokenizer not


@pytest.mark.skipif(transformers.__version__ < "5", reason="transformers 4 keeps the pipeline")
def test_a_rebuilt_pipeline_is_reported_apart(tmp_path, capsys):
    report = hfplug.verify(HUB["smollm2"], SPACED_DIGITS)
    assert report.ok and report.auto_tokenizer.differing == 2
    first, original = report.auto_tokenizer.mismatches[0], auto_tokenizer("smollm2")
    assert (first.document, first.expected) == (1, original.encode("a  1")[first.position :])
    assert "from_hf(AutoTokenizer" in str(report)

    original.save_pretrained(tmp_path / "saved")
    (tmp_path / "a.txt").write_text("\n".join(SPACED_DIGITS))
    for name, differing in [(HUB["smollm2"], 2), (str(tmp_path / "saved"), 0)]:
        assert main(["verify", str(tmp_path / "a.txt"), "--lines", "-t", name, "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        assert (printed["ok"], printed["auto_tokenizer"]["differing"]) == (True, differing)


def test_verify_does_without_auto_tokenizer(bert, tmp_path, monkeypatch):
    assert hfplug.verify(bert, ["a"]).auto_tokenizer is None
    bert.save(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"padding_side": "up"}')
    report = hfplug.verify(tmp_path, ["a"])
    assert report.ok and "AutoTokenizer was not compared" in str(report)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert hfplug.verify(tmp_path, ["a"]).auto_tokenizer is None


def test_a_text_that_auto_tokenizer_refuses_does_not_stop_the_check(bert, monkeypatch):
    def refuse(*_):
        raise ValueError("too many fill tokens")

    monkeypatch.setattr(comparison, "auto_tokenizer_of", lambda _: Reference("Auto", refuse))
    report = hfplug.verify(bert, ["a", "b"])
    assert report.ok and report.documents == 2
    assert "AutoTokenizer was not compared: too many fill tokens" in str(report)
