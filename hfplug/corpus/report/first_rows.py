"""The rows of a corpus or of an output folder, one by one, to be looked at."""

from collections.abc import Iterator
from itertools import groupby

from hfplug.chat import ChatOptions
from hfplug.core import Core
from hfplug.corpus.documents import DocumentBatch, read_documents
from hfplug.corpus.read import Corpus
from hfplug.corpus.report.preview import Preview
from hfplug.corpus.write.stored import StoredOutput
from hfplug.errors import SourceError

_IGNORED_LABEL = -100


def stored_rows(output: StoredOutput) -> Iterator[Preview]:
    unit = "block" if output.block_size else "row"
    for file, rows in groupby(output.rows(), lambda row: row.file):
        for number, row in enumerate(rows):
            trained = None if row.labels is None else row.labels != _IGNORED_LABEL
            yield Preview(f"{file}, {unit} {number}", row.ids, trained)


def documents(corpus: Corpus, core: Core, add_special_tokens: bool) -> Iterator[Preview]:
    """Of a document that is read in pieces, only the first. Null rows are passed over."""
    for part in corpus.parts:
        row = 0
        for batch in read_documents(part, core, chat=ChatOptions(spans="all")):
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
    rows, mask = row.encoded_chats(core, add_special_tokens)
    return Preview(place, rows.ids, mask)
