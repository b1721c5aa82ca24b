"""CSV and TSV. Every cell is text, exactly as it was written."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import Any

from hfplug.corpus.read.columns import find_columns, missing_column
from hfplug.corpus.read.faults import ENCODING_FIX, Fault
from hfplug.corpus.read.files import FilePart
from hfplug.corpus.read.records import Item, from_values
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


class CsvPart(FilePart):
    usual_delimiter = ","

    def _read_file(self) -> Iterator[Item]:
        with self.file.open_utf8(self.options.encoding) as stream:
            # Bad bytes pass the parser as they are, and are refused with their row.
            lines = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
            yield from from_values(self._rows(lines), self._fault, len(self.options.columns) > 1)

    def _fault(self, line: int, cause: str, fix: str) -> Fault:
        return Fault(self.name, cause, fix, line=line)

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
        error = missing_column(self.name, self.options.column, "--column", [(c,) for c in cells])
        raise SourceError(f"{error} If that line is a title and not the header, remove it.")

    def _rows(self, lines: Iterator[str]) -> Iterator[tuple[int, bytes, str | None] | Fault]:
        head = list(islice(lines, _HEADER_LINES))
        while len(head) % _HEADER_LINES == 0 and head and not "".join(head).strip():
            head += [*islice(lines, _HEADER_LINES)] or [""]
        if not "".join(head).strip():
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
                fault = self._fault(line, cause, "If quotes are plain text here, use --no-quotes")
                yield fault if header else replace(fault, ends_file=True)
                if not header:
                    return
                continue
            if not header:
                header = cells
                paths = find_columns(self.name, self.options, [(cell,) for cell in header])
                text, *group = (header.index(path[0]) for path in paths)
                named = max(index for index, cell in enumerate(header, 1) if cell.strip())
            elif not any(map(str.strip, cells)) and (len(header) > 1 or cells != [""]):
                continue
            elif len(cells) < named or any(cells[len(header) :]):
                cause = f"the row has {len(cells)} cell(s), but the header has {len(header)}"
                fix = f"Quote cells that hold {delimiter!r} or a line end, or set --delimiter"
                yield self._fault(line, cause, fix)
            else:
                label = cells[group[0]] if group else None
                yield line, cells[text].encode(errors="surrogateescape"), label


class TsvPart(CsvPart):
    usual_delimiter = "\t"
