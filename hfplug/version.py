"""The engine's version, for keys of stored tables and for `datasets` fingerprints."""

import hashlib
from pathlib import Path


def _hash_of_sources() -> str:
    """A hash of the whole package: nobody can forget to raise it, and no file can be missed."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".xz"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


ENGINE_VERSION = _hash_of_sources()
