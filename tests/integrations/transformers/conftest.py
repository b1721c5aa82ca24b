import warnings

import pytest

from hfplug.errors import FallbackWarning


@pytest.fixture(autouse=True)
def no_fallback():
    with warnings.catch_warnings():
        warnings.simplefilter("error", FallbackWarning)
        warnings.filterwarnings("ignore", "`max_length` is ignored")
        yield
