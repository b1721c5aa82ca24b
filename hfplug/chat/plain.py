"""The usual chats, whose messages are a standard role and a text. They need no dict for each."""

from collections import defaultdict
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.chat.cleaning import ROLES, STANDARD_ROLES
from hfplug.chat.options import Chat

_ROLES = sorted(STANDARD_ROLES)
_SYSTEM = _ROLES.index("system")
_KEYS = (["role", "content"], ["content", "role"], ["from", "value"], ["value", "from"])


class PlainChats(Mapping[int, Chat]):
    """Chats by row. `roles` has a byte for each message, and a chat's lie between its `bounds`."""

    def __init__(self, keys: list[str], roles: bytes, contents: Any, lengths: Any) -> None:
        self._keys = keys
        self._roles = roles
        self._contents = contents
        self._bounds = bounds_of(lengths)
        self._groups: list[list[int]] | None = None

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, row: int) -> Chat:
        return self._messages(*self._bounds[row : row + 2].tolist())

    def items(self) -> ItemsView[int, Chat]:
        return self._chats.items()

    def values(self) -> ValuesView[Chat]:
        return self._chats.values()

    @cached_property
    def _chats(self) -> dict[int, Chat]:
        """All at once, which is quicker than row by row."""
        messages = self._messages(0, len(self._roles))
        return dict(enumerate(messages[a:b] for a, b in pairwise(self._bounds.tolist())))

    def _messages(self, start: int, end: int) -> Chat:
        turns = zip(self._roles[start:end], self._contents[start:end].tolist(), strict=True)
        if self._keys[0] == "role":
            return [{"role": _ROLES[role], "content": content} for role, content in turns]
        return [{"content": content, "role": _ROLES[role]} for role, content in turns]

    def rows_by_roles(self) -> list[list[int]]:
        if self._groups is None:
            groups = defaultdict(list)
            for row, (start, end) in enumerate(pairwise(self._bounds.tolist())):
                groups[self._roles[start:end]].append(row)
            self._groups = list(groups.values())
        return self._groups

    def roles(self) -> set[str]:
        return {role for number, role in enumerate(_ROLES) if number in self._roles}

    def other_than_assistant(self) -> Int64s:
        """How many of each chat's messages have another role."""
        is_other = np.frombuffer(self._roles, np.uint8) != _ROLES.index("assistant")
        return np.diff(np.flatnonzero(is_other).searchsorted(self._bounds))

    def contents(self, rows: list[int]) -> list[list[str]]:
        """Those of each of these rows, which all have as many messages."""
        turns = np.arange(self._bounds[rows[0] + 1] - self._bounds[rows[0]])
        found: list[list[str]] = self._contents[self._bounds[rows][:, None] + turns].tolist()
        return found

    def __add__(self, other: "PlainChats") -> "PlainChats":
        """Each row's messages, and then those of the same row of `other`."""
        lengths = np.diff(self._bounds), np.diff(other._bounds)
        rows = np.concatenate([np.repeat(np.arange(len(self)), own) for own in lengths])
        order = rows.argsort(kind="stable")
        roles = np.frombuffer(self._roles + other._roles, np.uint8)[order].tobytes()
        contents = np.concatenate([self._contents, other._contents])[order]
        return PlainChats(self._keys, roles, contents, lengths[0] + lengths[1])

    def has_empty_system(self) -> bool:
        return not all(self._contents[np.frombuffer(self._roles, np.uint8) == _SYSTEM])

    def with_systems(self, systems: Sequence[str | None]) -> "PlainChats":
        """With each row's text as the system message of a chat that has none."""
        is_system = np.frombuffer(self._roles, np.uint8) == _SYSTEM
        gets_one = ~np.logical_or.reduceat(is_system, self._bounds[:-1])
        gets_one &= np.fromiter(map(bool, systems), np.bool_)
        contents = np.array(systems, object)[gets_one]
        roles = bytes([_SYSTEM]) * len(contents)
        return PlainChats(self._keys, roles, contents, gets_one.astype(np.int64)) + self


def read_plain(column: Any, cleans: bool = True) -> PlainChats | None:
    """None unless every row of this Arrow column is such a chat, with a message and no null.

    With `cleans`, ShareGPT's keys and the other names of the roles count too.
    """
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    if not is_list or not pa.types.is_struct(kind := column.type.value_type):
        return None
    keys = [field.name for field in kind]
    if keys not in (_KEYS if cleans else _KEYS[:2]) or column.null_count or not len(column):
        return None
    if not all(field.type in (pa.string(), pa.large_string()) for field in kind):
        return None
    import pyarrow.compute as pc

    messages, lengths = pc.list_flatten(column), pc.list_value_length(column).to_numpy()
    stored_keys, keys = (_KEYS[0], keys) if "role" in keys else (_KEYS[2], _KEYS[0])
    roles, contents = (pc.struct_field(messages, key) for key in stored_keys)
    names = list(ROLES) if cleans else _ROLES
    places = pc.index_in(roles, pa.array(names, roles.type))
    if places.null_count or contents.null_count or not lengths.all():
        return None
    try:
        strings = contents.to_numpy(zero_copy_only=False)
    except pa.ArrowException:  # it is not UTF-8, which the general way reports
        return None
    numbers = np.array([_ROLES.index(ROLES[name]) for name in names], np.uint8)
    return PlainChats(keys, numbers[places.to_numpy()].tobytes(), strings, lengths)
