"""CSV and TSV. Every cell is text, exactly as it was written."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from hfplug.corpus.sources.columns import find_columns, match, missing_column
from hfplug.corpus.sources.faults import ENCODING_FIX, Fault
from hfplug.corpus.sources.files import FilePart
from hfplug.corpus.sources.records import Item, from_values
from hfplug.errors import SourceError

_DELIMITERS = ",;\t|"
_HEADER_LINES = 20  # the header may stand this far down, under a title
_LARGEST_CELL = 1 << 30


@dataclass(frozen=True, kw_only=True)
class DelimitedPart(FilePart):
    usual_delimiter: str

    def _read_file(self) -> Iterator[Item]:
        csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
        with self.file.open_utf8(self.options.encoding) as stream:
            # Bad bytes pass the parser as they are, and are refused with their row.
            lines = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
            yield from from_values(self._rows(lines), self._fault, len(self.options.columns) > 1)

    def _fault(self, line: int, cause: str, fix: str) -> Fault:
        return Fault(self.name, cause, fix, line=line)

    def _find_header(self, head: list[str]) -> tuple[int, str]:
        """The first line that has the text column as a cell, and the delimiter that shows it."""
        delimiters = self.options.delimiter or self.usual_delimiter + _DELIMITERS
        for index, line in enumerate(head):
            for delimiter in delimiters:
                cells = next(csv.reader([line], delimiter=delimiter))
                if self.options.column in cells or match(
                    self.options.column, [(c,) for c in cells]
                ):
                    return index, delimiter
        first = next(line for line in head if line.strip())
        if "\0" in first or any("\udc80" <= character <= "\udcff" for character in first):
            raise SourceError(f"{self.name}: the header is not UTF-8. {ENCODING_FIX}.")
        cells = next(csv.reader([first], delimiter=max(delimiters, key=first.count)))
        raise missing_column(self.name, self.options.column, "--column", [(c,) for c in cells])

    def _rows(self, lines: Iterator[str]) -> Iterator[tuple[int, bytes, str | None] | Fault]:
        head = list(islice(lines, _HEADER_LINES))
        if not any(line.strip() for line in head):
            return
        above, delimiter = self._find_header(head)
        reader = csv.reader(chain(head[above:], lines), delimiter=delimiter, strict=True)
        header = next(reader)
        paths = find_columns(self.name, self.options, [(cell,) for cell in header])
        text, *group = (header.index(path[0]) for path in paths)
        while True:
            line = above + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cause = f"a quoted cell is not closed properly ({error})"
                yield self._fault(line, cause, "Quote the cell and double the quotes inside it")
                continue
            if not any(cell.strip() for cell in cells) and cells != [""]:
                continue
            if len(cells) <= max([text, *group]) or any(cells[len(header) :]):
                cause = f"the row has {len(cells)} cells, but the header has {len(header)}"
                yield self._fault(
                    line, cause, f"Quote cells with {delimiter!r}, or set --delimiter"
                )
                continue
            label = cells[group[0]] if group else None
            yield line, cells[text].encode(errors="surrogateescape"), label
