"""From whatever holds users' texts to one UTF-8 buffer."""

from hfplug.inputs.checks import MAX_BYTES, Nulls
from hfplug.inputs.containers import as_texts, one_text

__all__ = ["MAX_BYTES", "Nulls", "as_texts", "one_text"]
