import copy

import pyarrow as pa
import pytest

import hfplug
from hfplug.errors import MismatchError
from hfplug.verification import comparison
from tests.references import reference, reference_ids, tokenizer_path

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
