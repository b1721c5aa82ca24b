"""For corpus/write/encoding.py, until it uses `core.id_limit`."""

from types import SimpleNamespace

Vocabulary = SimpleNamespace(of=lambda _, core: SimpleNamespace(id_limit=lambda _: core.id_limit))
