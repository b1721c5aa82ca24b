"""Methods that DuckDB can call as functions of one column."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import MethodType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def column_method(method: Method) -> Method:
    """Once bound, the method still takes its options, but its signature names only the column.

    DuckDB wants an argument in SQL for each parameter, even one with a default.
    """
    return cast(Method, _ColumnMethod(method))


class _ColumnMethod:
    def __init__(self, method: Callable[..., Any]) -> None:
        @wraps(method)
        def of_column(*args: Any, **options: Any) -> Any:
            return method(*args, **options)

        self_and_column = list(inspect.signature(method).parameters.values())[:2]
        vars(of_column)["__signature__"] = inspect.Signature(self_and_column)
        self._method, self._of_column = method, of_column

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._method if instance is None else MethodType(self._of_column, instance)
