"""CSV and TSV. Every cell is text, exactly as it was written."""

import csv
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain
from typing import Any

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.columns import BESIDE_CHATS, Columns
from hfplug.corpus.read.faults import ENCODING_FIX, READ_ERRORS, until_damage
from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.records import Item, Row, from_rows
from hfplug.corpus.read.separated import SequentialPart, line_blocks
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


class CsvPart(SequentialPart):
    usual_delimiter = ","

    def inspected(self) -> FilePart:
        """With one column, a title looks just like a header above a row that says "text"."""
        with suppress(*READ_ERRORS):  # reading meets these again
            if head := _head(_lines(self._glance()))[0]:
                above, delimiter = self._find_header(head)
                header = next(self._reader(head[above:], delimiter))
                passed = [line.strip()[:60] for line in head[:above] if line.strip()]
                if passed and sum(bool(cell.strip()) for cell in header) == 1:
                    warnings.warn(
                        f"{self.name}: line {above + 1} was taken for the header, and what stands "
                        f"above it was passed over as a title: {', '.join(map(repr, passed))}. "
                        "If the first of these is the header, give it as `column=`.",
                        stacklevel=2,
                    )
        return self

    def _read_file(self, advance: Advance) -> Iterator[Item]:
        rows = until_damage(self.name, self._rows(_lines(self._chunks(advance))))
        named_like_chats = Columns((self.options.column,)).named_like_chats
        return from_rows(rows, self._fault, list(self.wanted.others), named_like_chats)

    def _reader(self, lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
        quoting: Any = csv.QUOTE_NONE if self.options.no_quotes else csv.QUOTE_MINIMAL
        return _parser().reader(lines, delimiter=delimiter, quoting=quoting, **dialect)

    def _find_header(self, head: list[str]) -> tuple[int, str]:
        """The first line that has the text column as a cell, and the delimiter that shows it."""
        delimiters = self.options.delimiter or self.usual_delimiter + _DELIMITERS
        wanted = self.options.column.strip().casefold()
        widest = dict.fromkeys(delimiters, 0)
        for index, line in enumerate(head):
            for delimiter, above in widest.items():
                cells = next(self._reader([line], delimiter, skipinitialspace=True))
                cells = [cell.strip().casefold() for cell in cells]
                width = sum(map(bool, cells))
                # Under a line as wide as itself, this is a row of data that holds the word.
                if wanted in cells and (width > above or width == len(cells) == 1):
                    return index, delimiter
                widest[delimiter] = max(above, width)
        if any(character == "\0" or "\udc80" <= character <= "\udcff" for character in head[0]):
            raise SourceError(f"{self.name}, line 1: the bytes are not UTF-8. {ENCODING_FIX}.")
        first = next(line for line in head if line.strip())
        cells = next(self._reader([first], max(delimiters, key=first.count)))
        error = self.wanted.missing(self.options.column, [(c,) for c in cells])
        raise SourceError(f"{error} If that line is a title and not the header, remove it.")

    def _rows(self, lines: Iterator[str]) -> Iterator[Row]:
        head, lines = _head(lines)
        if not head:
            return
        above, delimiter = self._find_header(head)
        # Where the header has a space after each delimiter, that space belongs to no cell.
        spaced = head[above].count(delimiter) == head[above].count(f"{delimiter} ") > 0
        rest = chain(head[above:], lines)
        reader = self._reader(rest, delimiter, strict=True, skipinitialspace=spaced)
        header: list[str] = []
        while True:
            line = above + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except _parser().Error as error:
                cause = f"a quoted cell is not closed properly ({error})"
                fault = self._fault(
                    line, cause, "If quotes are plain text here, use `no_quotes=True`"
                )
                yield fault if header else replace(fault, ends_file=True)
                if not header:
                    return
                continue
            if not header:
                header = cells
                columns = self.wanted.find((cell,) for cell in header)
                text = header.index(columns.text[0])
                others = {name: header.index(path[0]) for name, path in columns.others.items()}
                others |= {name: header.index(name) for name in BESIDE_CHATS if name in header}
                named = max(index for index, cell in enumerate(header, 1) if cell.strip())
            elif not any(map(str.strip, cells)) and (len(header) > 1 or cells != [""]):
                continue
            elif len(cells) < named or any(cells[len(header) :]):
                cause = f"the row has {len(cells)} cell(s), but the header has {len(header)}"
                fix = f"Quote cells that hold {delimiter!r} or a line end, or set `delimiter=`"
                yield self._fault(line, cause, fix)
            else:
                values = others and {name: cells[index] for name, index in others.items()}
                yield line, cells[text].encode(errors="surrogateescape"), values


class TsvPart(CsvPart):
    usual_delimiter = "\t"
