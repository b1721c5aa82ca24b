"""The usual chats, whose messages are a standard role and a text. They need no dict for each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import bounds_of
from hfplug.chat.cleaning import STANDARD_ROLES
from hfplug.chat.options import Chat

_ROLES = sorted(STANDARD_ROLES)
_MESSAGES = [
    pa.struct([(key, text) for key in keys])
    for keys in (("role", "content"), ("content", "role"))
    for text in (pa.string(), pa.large_string())
]


class PlainChats(Mapping[int, Chat]):
    """Chats by row. `roles` has a byte for each message, and a chat's lie between its `bounds`."""

    def __init__(self, keys: list[str], roles: bytes, contents: Any, lengths: Any) -> None:
        self._keys = keys
        self._roles = roles
        self._contents = contents
        self._bounds = bounds_of(lengths)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, row: int) -> Chat:
        start, end = self._bounds[row : row + 2].tolist()
        turns = zip(self._roles[start:end], self._contents[start:end], strict=True)
        if self._keys[0] == "role":
            return [{"role": _ROLES[role], "content": content} for role, content in turns]
        return [{"content": content, "role": _ROLES[role]} for role, content in turns]

    def rows_by_roles(self) -> list[list[int]]:
        groups = defaultdict(list)
        for row, (start, end) in enumerate(pairwise(self._bounds.tolist())):
            groups[self._roles[start:end]].append(row)
        return list(groups.values())

    def contents(self, rows: list[int]) -> list[list[str]]:
        """Those of each turn, for rows that all have as many."""
        turns = np.arange(self._bounds[rows[0] + 1] - self._bounds[rows[0]])
        found: list[list[str]] = self._contents[turns[:, None] + self._bounds[rows]].tolist()
        return found


def read_plain(column: Any) -> PlainChats | None:
    """None unless every row of this Arrow column is such a chat, with nothing null or empty."""
    if getattr(column.type, "value_type", None) not in _MESSAGES or column.null_count:
        return None
    import pyarrow.compute as pc

    messages, lengths = pc.list_flatten(column), pc.list_value_length(column).to_numpy()
    roles, contents = (pc.struct_field(messages, key) for key in ("role", "content"))
    numbers = pc.index_in(roles, pa.array(_ROLES, roles.type))
    if numbers.null_count or contents.null_count or not lengths.all():
        return None
    try:
        strings = contents.to_numpy(zero_copy_only=False)
    except pa.ArrowException:  # it is not UTF-8, which the general way reports
        return None
    keys = [field.name for field in messages.type]
    return PlainChats(keys, numbers.to_numpy().astype(np.uint8).tobytes(), strings, lengths)
