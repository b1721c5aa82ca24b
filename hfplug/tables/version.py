"""The engine's version, for keys of stored tables and for `datasets` fingerprints."""

import hashlib
from pathlib import Path

FOLDERS = ("spec", "tables", "engine", "backends", "assembly", "integrations/datasets")


def _hash_of_sources() -> str:
    """It comes from the code that decides ids and columns, so nobody can forget to raise it."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for folder in FOLDERS:
        for path in sorted((package / folder).rglob("*")):
            if path.suffix in (".py", ".xz"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


ENGINE_VERSION = _hash_of_sources()
