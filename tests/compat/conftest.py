import pytest
import tokenizers

import hfplug
from tests.compat import cases


@pytest.fixture(scope="package")
def tok():
    return hfplug.Tokenizer.from_pretrained(cases.V1 / "tokenizer")


@pytest.fixture(scope="package")
def reference():
    return tokenizers.Tokenizer.from_file(str(cases.V1 / "tokenizer" / "tokenizer.json"))


@pytest.fixture(scope="package")
def ids(reference):
    return [reference.encode(text).ids for text in cases.TEXTS]


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    return cases.write_corpus(tmp_path_factory.mktemp("compat").resolve())


@pytest.fixture(scope="package")
def server():
    with cases.serving() as address:
        yield address
