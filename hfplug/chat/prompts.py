"""Where a prompt ends and its completion starts, by the rules of TRL."""

from itertools import pairwise

import numpy as np

from hfplug.arrays.flat import Int64s, Rows, Texts, bounds_of
from hfplug.chat.masks import Mask
from hfplug.chat.options import Variables
from hfplug.core import Core


def end_of_text(core: Core, variables: Variables) -> str:
    end: str | None = variables.get("eos_token") or core.config.get("eos_token")
    return end or core.vocabulary.tokens[core.eos_id()]


def with_end(completion: str, end: str) -> str:
    """A completion of plain text ends with one end-of-text token."""
    return completion if completion.endswith(end) else completion + end


def starts_with(texts: Texts, prompts: Texts) -> Mask:
    """Whether each text starts with its prompt."""
    data, starts = texts.data.tobytes(), prompts.data.data
    pairs = zip(pairwise(prompts.bounds.tolist()), pairwise(texts.bounds.tolist()), strict=True)
    found = (data.startswith(starts[start:end], *own) for (start, end), own in pairs)
    return np.fromiter(found, np.bool_, len(texts))


def shared_lengths(rows: Rows, others: Rows) -> Int64s:
    """How many ids each row has in common with the start of the other."""
    lengths = np.minimum(np.diff(rows.bounds), np.diff(others.bounds))
    heads = [given.ids[~after(given, lengths)] for given in (rows, others)]
    starts = bounds_of(lengths)[:-1]
    differences = np.append(np.flatnonzero(heads[0] != heads[1]), lengths.sum())
    shared: Int64s = np.minimum(differences[differences.searchsorted(starts)] - starts, lengths)
    return shared


def after(rows: Rows, lengths: Int64s) -> Mask:
    """The ids that come after the first `lengths` of their rows."""
    runs = np.stack([lengths, np.diff(rows.bounds) - lengths], axis=1)
    return np.repeat(np.tile([False, True], len(rows)), runs.ravel())
