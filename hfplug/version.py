"""The engine's version, for keys of stored tables and for `datasets` fingerprints."""

import os

import xxhash


def _hash_of_sources() -> str:
    """A hash of the whole package: nobody can forget to raise it, and no file can be missed."""
    digest = xxhash.xxh3_64()
    for folder, folders, names in os.walk(os.path.dirname(__file__)):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".xz")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(file.readall())
    return digest.hexdigest()


ENGINE_VERSION = _hash_of_sources()
