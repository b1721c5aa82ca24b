import pytest

from hfplug.parallel.batch import policy
from tests import references
from tests.parallel.rig import SMALL_POLICY


@pytest.fixture
def small_policy(monkeypatch):
    for name, value in SMALL_POLICY.items():
        monkeypatch.setattr(policy, name, value)


@pytest.fixture(scope="session")
def documents():
    """One long document among short and empty ones."""
    text = references.library_texts(12_000)[0] + "naïve café 日本語のテキスト 🤗 " * 40
    return ["", *text[:3000].splitlines(), text, "", "", "The end."]
