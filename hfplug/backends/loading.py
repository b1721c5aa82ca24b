"""Choose the backend for a tokenizer."""

import gc
import warnings
from functools import cache

from hfplug.backends.base import Backend
from hfplug.backends.fallback import FallbackBackend
from hfplug.backends.fill_token import FillTokenGuard
from hfplug.backends.native import NativeBackend
from hfplug.engine.build_info import COMPILED
from hfplug.engine.tables import Tables
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.spec import installed
from hfplug.spec.source import Source
from hfplug.tables.store import read_tables, write_tables

KEPT_BACKENDS = 4
_recent: dict[str, NativeBackend] = {}  # so that unpickling a tokenizer keeps its warm cache


def load_backend(source: Source, *, strict: bool = False) -> Backend:
    """The native backend, or else the fallback with one warning. `strict` raises instead."""
    try:
        backend = _recent.pop(source.digest, None) or _native(source)
    except UnsupportedError as error:
        cause = f"hfplug's engine does not cover {error}"
        if strict:
            raise UnsupportedError(f"{cause}; strict=False falls back to tokenizers") from None
        fallback = FallbackBackend(source)
        warnings.warn(f"{cause}, so it uses tokenizers, which is slow", FallbackWarning, 3)
        return fallback
    if not COMPILED:
        _warn_once_that_it_is_slow()
    _recent[source.digest] = backend
    for digest in list(_recent)[:-KEPT_BACKENDS]:
        _recent.pop(digest, None)
    return backend


def _native(source: Source) -> NativeBackend:
    tables = load_tables(source)
    return FillTokenGuard(tables, source.fill_token) if source.fill_token else NativeBackend(tables)


def load_tables(source: Source) -> Tables:
    tables = read_tables(source)
    if tables is None:
        tables = _build(source)
        write_tables(source, tables)
    return tables


def _build(source: Source) -> Tables:
    from hfplug.backends.assumptions import check_assumptions
    from hfplug.spec.document import damage_explained
    from hfplug.spec.reader import read_pipeline
    from hfplug.tables.builder import build_tables

    installed.checked_version()  # first, or its failures would be blamed on the file
    # Parsing makes a list for each merge, and the collector would walk them all again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with damage_explained():
            tables = build_tables(read_pipeline(source))
    finally:
        if collecting:
            gc.enable()
    check_assumptions(source, tables)
    return tables


@cache
def _warn_once_that_it_is_slow() -> None:
    warnings.warn(
        "hfplug's engine is not compiled, so it is slow: install it with a C compiler at hand and "
        "HFPLUG_COMPILE unset, and run it from outside its checkout",
        RuntimeWarning,
        stacklevel=2,
    )
