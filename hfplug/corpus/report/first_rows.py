"""The rows of a corpus or of an output folder, one by one, to be looked at."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from hfplug.chat import ChatOptions, encode_chats
from hfplug.core import Core
from hfplug.corpus.read import Corpus, DocumentBatch, ReadOptions
from hfplug.corpus.read.opening import open_locations
from hfplug.corpus.report.preview import Preview
from hfplug.corpus.write.stored import StoredOutput
from hfplug.errors import SourceError

_CHAT_COLUMNS = ("messages", "conversations")
_IGNORED_LABEL = -100


def stored_rows(output: StoredOutput) -> Iterator[Preview]:
    unit = "block" if output.block_size else "row"
    for file, rows in groupby(output.rows(), lambda row: row.file):
        for number, row in enumerate(rows):
            trained = None if row.labels is None else row.labels != _IGNORED_LABEL
            yield Preview(f"{file}, {unit} {number}", row.ids, trained)


def usual_column(sources: Sequence[str], options: ReadOptions, core: Core) -> str:
    """A usual column of chats if the sources have one, and else that of `options`."""
    if any(map(_is_pipe, sources)):  # a look would use up its first rows
        return options.column
    any_chat = ChatOptions(chat_template="{{ 1 }}")  # the tokenizer's own faults are told later
    for column in _CHAT_COLUMNS:
        with suppress(SourceError):
            corpus = open_locations(sources, replace(options, column=column, skip_bad=False))
            batches = (batch for part in corpus.parts for batch in part.read(core, chat=any_chat))
            if (first := next(batches, None)) and first.chats:
                return column
    return options.column


def _is_pipe(source: str) -> bool:
    is_stored = os.path.isfile(source) or os.path.isdir(source)
    return source == "-" or (os.path.exists(source) and not is_stored)


def documents(corpus: Corpus, core: Core, add_special_tokens: bool) -> Iterator[Preview]:
    """Of a document that is read in pieces, only the first. Null rows are passed over."""
    for part in corpus.parts:
        row = 0
        for batch in part.read(core, chat=ChatOptions(spans="all")):
            row += len(batch.skipped)
            for index in range(batch.texts.continued, len(batch.texts)):
                if batch.nulls is None or not batch.nulls[index]:
                    one = batch.slice(index, index + 1)
                    yield _preview(f"{part.name}, row {row}", one, core, add_special_tokens)
                row += 1


def _preview(place: str, row: DocumentBatch, core: Core, add_special_tokens: bool) -> Preview:
    if row.chats is None:
        ids = core.encode(row.texts, core.row_template(add_special_tokens)).ids
        return Preview(place, ids, shows_tokens=True, is_whole=not row.texts.unfinished)
    if row.chats.unmasked:
        raise SourceError(f"{place}: {row.chats.unmasked[0]}")
    rows, mask = encode_chats(core, row.chats)
    return Preview(place, rows.ids, mask)
