import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import hfplug
from tests import references

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("HFPLUG_TEST_EXAMPLES", 100 if hfplug.COMPILED else 15)),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep built tables out of the user's cache, for this process and those that it starts."""
    if hasattr(config, "workerinput"):  # pytest-xdist's workers inherit the folder
        return
    scratch = tempfile.TemporaryDirectory(prefix="hfplug-tests-")
    config.add_cleanup(scratch.cleanup)
    os.environ["HFPLUG_CACHE"] = str(Path(scratch.name) / "cache")


def pytest_report_header():
    return f"hfplug: {Path(hfplug.__file__).parent}, compiled: {hfplug.COMPILED}"


@pytest.fixture(scope="session", params=references.NAMES)
def name(request):
    """The short name of each reference tokenizer in turn."""
    return request.param


@pytest.fixture(scope="session")
def gpt2():
    return references.load("gpt2")


@pytest.fixture(scope="session")
def bert():
    return references.load("bert")


@pytest.fixture(scope="session")
def hard_texts():
    return references.hard_texts()


@pytest.fixture(scope="session")
def library_texts():
    """Real text: 3 MB of it, or 60 KB for the uncompiled engine."""
    return references.library_texts(3_000_000 if hfplug.COMPILED else 60_000)
