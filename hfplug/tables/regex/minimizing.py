"""Find the states of an automaton that no text tells apart."""

import numpy as np

from hfplug.tables.charsets import Array


def state_groups(after: Array, outputs: Array) -> tuple[Array, Array]:
    """Each state's group, and one state of each group. State 0 is in group 0."""
    groups = np.zeros(len(after), np.int64)
    while True:
        numbers: dict[bytes, int] = {}
        rows = groups[after] << 8 | outputs
        finer = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
        if len(numbers) == groups.max() + 1:
            return groups, np.unique(groups, return_index=True)[1]
        groups = finer
