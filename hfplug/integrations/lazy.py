"""Results whose columns stay in flat buffers until the user's code reads them.

Reading a column gives real lists, which replace the buffers, so every change to them counts.
`Dataset.map` reads a result too: it checks that each of its `values()` is a list, and then unpacks
it with `**`. Those two steps alone are given an `UnreadColumn`. Should a user's code take the same
steps, that object behaves as the real list does.
"""

import operator
from collections import UserDict
from collections.abc import Callable, Iterator, KeysView, ValuesView
from functools import cached_property
from typing import Any


class UnreadColumn(list[Any]):
    """Passes every use on to the real list, which it makes at the first."""

    pending_bytes = 0  # of text, if workers may still be encoding it

    def __init__(
        self, name: str, size: int | None, to_list: Callable[[], Any], to_arrow: Callable[[], Any]
    ) -> None:
        """`size` is None where only the Arrow column can tell."""
        # C code that looks past the methods finds these, which nothing can take for rows.
        super().__init__([NotImplemented] * (1 if size is None else size))
        self.name, self.size, self.to_list, self.to_arrow = name, size, to_list, to_arrow

    @cached_property
    def rows(self) -> Any:
        return self.to_list()

    @property
    def is_read(self) -> bool:
        return "rows" in vars(self)

    def __len__(self) -> int:
        if self.is_read:
            return len(self.rows)
        return len(self.to_arrow()) if self.size is None else self.size

    def __radd__(self, other: Any) -> Any:
        # `other += self` must change `other`, so the sum is left to the list, which looks past
        # the methods.
        super().__setitem__(slice(None), self.rows)
        return NotImplemented

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(self.rows, type)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self.rows)


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: UnreadColumn, *args: Any, **kwargs: Any) -> Any:
        return operator.methodcaller(name, *map(read, args), **kwargs)(self.rows)

    return method


for _name in vars(list).keys() - vars(UnreadColumn).keys():
    if _name not in ("__new__", "__getattribute__", "__class_getitem__", "__hash__", "__sizeof__"):
        setattr(UnreadColumn, _name, _passed_on(_name))


def read(column: Any) -> Any:
    return column.rows if type(column) is UnreadColumn else column


class LazyColumns(UserDict[str, Any]):
    """A mapping in which an `UnreadColumn` gives way to its real list when it is looked up."""

    _was_checked = False  # by `values()`
    _unpacking: frozenset[str] = frozenset()  # the keys that `**` has yet to look up

    @property
    def data(self) -> dict[str, Any]:
        self._columns.update({name: read(column) for name, column in self._columns.items()})
        return self._columns

    @data.setter
    def data(self, columns: dict[str, Any]) -> None:
        vars(self)["data"] = columns  # where UserDict's copying expects it

    @property
    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = vars(self)["data"]
        return columns

    def __getitem__(self, name: str) -> Any:
        if name in self._unpacking:
            self._unpacking -= {name}
            return self._columns[name]
        rows = self._columns[name] = read(self._columns[name])
        return rows

    def __setitem__(self, name: str, column: Any) -> None:
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def values(self) -> ValuesView[Any]:
        self._was_checked = True
        return self._columns.values()

    def keys(self) -> KeysView[str]:
        if self._was_checked:
            self._unpacking = frozenset(self._columns)
        return self._columns.keys()
