"""Which releases are installed of the libraries that define the right ids."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

KNOWN_RELEASES = ("0.22.", "0.23.")
_CAPITAL_OF_UNICODE_17 = "\ua7ce"


def checked_version() -> str:
    """Raises ImportError if it is a release that hfplug cannot call."""
    import tokenizers

    if not tokenizers.__version__.startswith("0."):
        raise ImportError(
            f"hfplug cannot use tokenizers {tokenizers.__version__}, which has another interface. "
            "Install one that it can: pip install 'tokenizers<1'"
        )
    return str(tokenizers.__version__)


@cache
def build_key() -> str:
    """Tells builds apart for stored tables, without an import that would slow every load."""
    spec = find_spec("tokenizers")
    files = Path(spec.origin).parent.iterdir() if spec and spec.origin else ()
    return f"{sum(file.stat().st_size for file in files if file.is_file()):x}"


@cache
def transformers_version() -> str:
    """Empty if it is not installed. It is not imported, which takes seconds."""
    from importlib.metadata import distributions

    found = next(iter(distributions(name="transformers")), None)
    return found.version if found else ""


def has_transformers_4() -> bool:
    return transformers_version().startswith("4.")


def follows_unicode_16(table: str) -> bool:
    """Whether a table that changed with Unicode 17 is still the older one."""
    from tokenizers.normalizers import Lowercase

    if table.startswith("grapheme:"):
        return checked_version().startswith("0.22.")
    # The others are Rust's own, and depend on the compiler that built the package.
    return bool(Lowercase().normalize_str(_CAPITAL_OF_UNICODE_17) == _CAPITAL_OF_UNICODE_17)
