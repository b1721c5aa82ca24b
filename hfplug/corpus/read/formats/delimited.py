"""CSV and TSV. Every cell is text, exactly as it was written.

The `csv` module parses them. Arrow's parser takes an unclosed quote in silence, and does not tell
the line of a row that comes after a cell with a line end.
"""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from itertools import chain
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import string_array
from hfplug.corpus.read.batch import Batch, Item, batches_of_records
from hfplug.corpus.read.faults import ENCODING_FIX, NOT_UTF8, READ_ERRORS, Fault
from hfplug.corpus.read.formats.byte_ranges import line_blocks, lines_of, read_chunks
from hfplug.corpus.read.part import Format, Part
from hfplug.errors import SourceError

_DELIMITERS = ",;\t|"
_HEADER_LINES = 20  # the header may stand this far down, under a title
_LARGEST_CELL = 1 << 30


@cache
def _parser() -> Any:
    """Our own instance of the `csv` module's parser, whose cell limit is not the process's."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(_LARGEST_CELL)
    return parser


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Bad bytes pass the parser as they are, and are refused with their row."""
    for block in line_blocks(chunks):
        yield from (line.decode(errors="surrogateescape") for line in block.splitlines(True))


def _head(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """The lines among which the header must be, or none if all are blank, and the rest."""
    head: list[str] = []
    try:
        for line in lines:
            head.append(line)
            if len(head) % _HEADER_LINES == 0 and "".join(head[-_HEADER_LINES:]).strip():
                break
    except READ_ERRORS as error:
        if not "".join(head).strip():
            raise
        lines = _raising(error)  # after the rows that came before it
    return head if "".join(head).strip() else [], lines


def _raising(error: Exception) -> Iterator[str]:
    yield from ()
    raise error


def read(usual_delimiter: str, part: Part, advance: Advance) -> Iterator[Item]:
    head, lines = _head(_lines(read_chunks(part, advance)))
    if not head:
        return
    above, delimiter = _find_header(part, head, usual_delimiter)
    # Where the header has a space after each delimiter, that space belongs to no cell.
    spaced = head[above].count(delimiter) == head[above].count(f"{delimiter} ") > 0
    rest = chain(head[above:], lines)
    reader = _reader(part, rest, delimiter, strict=True, skipinitialspace=spaced)
    if isinstance(header := _next_row(reader), Fault):
        yield lines_of(part).at([above + 1]).locate(replace(header, ends_file=True))
        return
    columns = part.projection.find_in_schema(pa.schema([(_shown(c), pa.string()) for c in header]))
    indices = [list(map(_shown, header)).index(name) for name in columns.names]
    for item in batches_of_records(_rows(reader, above, header, indices), lines_of(part)):
        if isinstance(item, Batch):
            arrays = list(map(string_array, zip(*item.records, strict=True)))
            item = Batch(pa.record_batch(arrays, columns.names), item.places, columns)
        yield item


CSV, TSV = Format(partial(read, ",")), Format(partial(read, "\t"))


def _shown(cell: str) -> str:
    return cell.encode(errors="replace").decode()


def _reader(part: Part, lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    quoting: Any = csv.QUOTE_NONE if part.options.no_quotes else csv.QUOTE_MINIMAL
    return _parser().reader(lines, delimiter=delimiter, quoting=quoting, **dialect)


def _next_row(reader: Any) -> Any:
    """The cells, a `Fault`, or None at the end."""
    try:
        return next(reader, None)
    except _parser().Error as error:
        cause = f"a quoted cell is not closed properly ({error})"
        return Fault(cause, "If quotes are plain text here, use `no_quotes=True`")


def _rows(
    reader: Any, above: int, header: list[str], indices: list[int]
) -> Iterator[tuple[int, Any, int]]:
    """Each row's line, the bytes of its cells at `indices`, and their size."""
    named = max(index for index, cell in enumerate(header, 1) if cell.strip())
    width = len(header)
    while True:
        line = above + reader.line_num + 1
        if (cells := _next_row(reader)) is None:
            return
        if type(cells) is Fault:
            yield line, cells, 0
        elif not any(map(str.strip, cells)) and (width > 1 or cells != [""]):
            continue
        elif len(cells) < named or any(cells[width:]):
            cause = f"the row has {len(cells)} cell(s), but the header has {width}"
            fix = f"Quote cells that hold {reader.dialect.delimiter!r} or a line end"
            yield line, Fault(cause, f"{fix}, or set `delimiter=`"), 0
        else:
            try:
                row = [cells[index].encode() for index in indices]
            except UnicodeEncodeError:
                yield line, NOT_UTF8, 0
            else:
                yield line, tuple(row), sum(map(len, row))


def _find_header(part: Part, head: list[str], usual_delimiter: str) -> tuple[int, str]:
    """The first line that names the documents' column, and the delimiter that shows it."""
    delimiters = part.options.delimiter or usual_delimiter + _DELIMITERS
    projection, name = part.projection, part.file.name
    column = projection.main.strip().casefold()
    for names_documents in (lambda cells: column in cells, projection.usual_columns):
        widest = dict.fromkeys(delimiters, 0)
        for index, line in enumerate(head):
            for delimiter, above in widest.items():
                cells = next(_reader(part, [line], delimiter, skipinitialspace=True))
                cells = [cell.strip().casefold() for cell in cells]
                width = sum(map(bool, cells))
                # Under a line as wide as itself, this is a row of data that holds the word.
                if names_documents(cells) and (width > above or width == len(cells) == 1):
                    if width == 1:
                        _refuse_doubtful_title(name, head[:index])
                    return index, delimiter
                widest[delimiter] = max(above, width)
    if any(character == "\0" or "\udc80" <= character <= "\udcff" for character in head[0]):
        raise SourceError(f"{name}, line 1: the bytes are not UTF-8. {ENCODING_FIX}.")
    first = next(line for line in head if line.strip())
    cells = next(_reader(part, [first], max(delimiters, key=first.count)))
    error = projection.missing(projection.main, [(cell,) for cell in cells])
    raise SourceError(f"{error} If that line is a title and not the header, remove it.")


def _refuse_doubtful_title(name: str, above: list[str]) -> None:
    """With one column, a title looks just like a header above a row that says "text"."""
    is_set_apart = not (above and above[-1].strip(_DELIMITERS + '" \r\n'))
    if not (is_set_apart or all(line.startswith(("# ", "sep=")) for line in above)):
        lines = ", ".join(repr(line.strip()[:60]) for line in above if line.strip())
        raise SourceError(
            f"{name}: line {len(above) + 1} may be the header under a title, or a row under "
            f"another header. Above it stands: {lines}. If that is a title, remove it or put an "
            "empty line below it. If its first line is the header, give that as `column=`."
        )
