import pytest

from tests.corpus.write.corpora import TEXTS, save_jsonl


@pytest.fixture
def source(tmp_path):
    return save_jsonl(tmp_path / "texts.jsonl", TEXTS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
