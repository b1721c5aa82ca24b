"""Between flat buffers and the nested Python lists that transformers returns.

`numbers[n]` is the int object n. Rows share these, so a token costs a pointer and no allocation.
"""

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed


def _number(value: i64, numbers: list[object]) -> object:
    return numbers[value] if value < len(numbers) else value


def seed_rows(count: i64, value: object) -> list[object]:
    """Rows of one value each, to be stretched.

    Making lists sets off the garbage collector, which walks every young one. So a batch makes all
    its rows while they are tiny, and only then fills them.
    """
    return [[value] for _ in range(count)]


def stretch(rows: list[list[object]], bounds_: Boxed) -> None:
    bounds: vec[i64] = bounds_
    for index in range(len(rows)):
        # mypyc compiles `row *= size` as a copy when the size is an i64.
        rows[index].__imul__(bounds[index + 1] - bounds[index])


def fill_ints(rows: list[list[object]], values_: Boxed, numbers: list[object]) -> None:
    values: vec[i32] = values_
    token: i64 = 0
    for row in rows:
        size: i64 = len(row)
        for at in range(size):
            row[at] = _number(i64(values[token + at]), numbers)
        token += size


def fill_spans(
    rows: list[list[object]], starts_: Boxed, ends_: Boxed, numbers: list[object]
) -> None:
    starts: vec[i32] = starts_
    ends: vec[i32] = ends_
    token: i64 = 0
    for row in rows:
        size: i64 = len(row)
        for at in range(size):
            start, end = i64(starts[token + at]), i64(ends[token + at])
            row[at] = (_number(start, numbers), _number(end, numbers))
        token += size


def _plain_int(value: object) -> i64:
    # A bool is an int to Python but not to Arrow.
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError("not a plain int")
    return value


def _plain_list(row: object) -> list[object]:
    if not isinstance(row, list):
        raise TypeError("not a list")
    return row


def flatten_ints(rows: list[object], total: i64) -> vec[i64]:
    """The `total` values of `rows`. Raises TypeError or OverflowError unless all fit int64."""
    flat = vec[i64]([0] * total)
    at: i64 = 0
    for row in rows:
        values = _plain_list(row)
        for index in range(i64(len(values))):
            flat[at] = _plain_int(values[index])
            at += 1
    return flat


def flatten_spans(rows: list[object], total: i64) -> vec[i64]:
    """The same for rows of (start, end) tuples, whose numbers alternate in the result."""
    flat = vec[i64]([0] * (2 * total))
    at: i64 = 0
    for row in rows:
        for span in _plain_list(row):
            if not isinstance(span, tuple) or len(span) != 2:
                raise TypeError("not a span")
            flat[at] = _plain_int(span[0])
            flat[at + 1] = _plain_int(span[1])
            at += 2
    return flat
