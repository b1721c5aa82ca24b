import pytest
import tokenizers

import hfplug
from tests.corpus.write.readers import contents


@pytest.fixture(scope="session")
def tiny():
    """Quick to load and to send: an id for each digit and a few letters, and `$` for the end."""
    vocabulary = {token: index for index, token in enumerate("$en0123456789")}
    return hfplug.Tokenizer.from_hf(tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [])))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda file: None)


@pytest.fixture
def undisturbed(tmp_path):
    def contents_after(run):
        return contents(run(tmp_path / "undisturbed").folder)

    return contents_after
