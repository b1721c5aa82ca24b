"""Turn batches of documents into one shard's files."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hfplug.buffers import Frame
from hfplug.corpus.formats import FORMATS
from hfplug.corpus.formats.base import Vocabulary
from hfplug.corpus.output.manifest import Record
from hfplug.corpus.sources import Batch
from hfplug.corpus.statistics import vocabulary as stored
from hfplug.tokenizer import Tokenizer, as_tokenizer

_MESSAGES_KEPT = 10  # about skipped records, in each shard


def id_limit(tok: Tokenizer) -> int:
    """One more than the largest id, found without loading `tokenizers`."""
    return stored.Vocabulary.of("", tok).id_limit(tok._backend.special_frame)


def _vocabulary(tok: Tokenizer, name: str, format: str, id_bytes: int | None) -> Vocabulary:
    size = id_limit(tok)
    if id_bytes is None:
        id_bytes = 2 if size <= FORMATS[format].largest_narrow_vocabulary else 4
    if id_bytes not in (2, 4):
        raise ValueError(f"--id-bytes must be 2 or 4, not {id_bytes!r}.")
    if size > 256**id_bytes:
        raise ValueError(
            f"This tokenizer has ids up to {size - 1:,}, which do not fit in {id_bytes} bytes. "
            "Leave out --id-bytes."
        )
    return Vocabulary(name, size, id_bytes)


@dataclass(frozen=True)
class Encoding:
    """All that a worker needs to write any shard of a run."""

    tok: Tokenizer
    format: str
    vocabulary: Vocabulary
    add_special_tokens: bool
    eos_id: int | None

    @classmethod
    def choose(
        cls,
        given: Any,
        format: str,
        id_bytes: int | None,
        add_special_tokens: bool,
        append_eos: bool | None,
        eos_token: str | int | None,
    ) -> "Encoding":
        """Fill in what the user left to the tokenizer and the format."""
        if append_eos is None:
            append_eos = eos_token is not None or FORMATS[format].appends_eos
        if eos_token is not None and not append_eos:
            raise ValueError("Give --eos-token or --no-append-eos, not both.")
        tok = as_tokenizer(given)
        eos_id = None
        if append_eos:
            eos_id = tok._end_of_text_id(eos_token, "--eos-token, or give --no-append-eos")
        is_named = isinstance(given, str | os.PathLike)
        name = os.fspath(given) if is_named else f"tokenizer-{tok._source.digest[:12]}"
        vocabulary = _vocabulary(tok, name, format, id_bytes)
        return cls(tok, format, vocabulary, bool(add_special_tokens), eos_id)

    def write(self, stem: Path, batches: Iterable[Batch]) -> Record:
        """Write the files `stem.*`. With no documents, the record lists none of them."""
        record = Record()
        with closing(FORMATS[self.format](stem, self.vocabulary)) as writer:
            for batch in batches:
                if len(batch.texts):
                    rows = self.tok._scheduler.encode(batch.texts, self._frame(batch.templated))
                    writer.write(rows, unfinished=batch.texts.unfinished)
                record.bytes += batch.texts.nbytes
                record.nulls += 0 if batch.nulls is None else int(batch.nulls.sum())
                record.skipped += len(batch.skipped)
                record.messages += map(str, batch.skipped[: _MESSAGES_KEPT - len(record.messages)])
            record.documents, record.tokens = writer.documents, writer.tokens
            if writer.documents:  # numpy cannot map an empty file
                record.files = writer.finish()
        return record

    def _frame(self, templated: bool) -> Frame:
        frame = self.tok._frame(self.add_special_tokens and not templated)
        if self.eos_id is None or frame.suffix[-1:] == (self.eos_id,):
            return frame
        return Frame(frame.prefix, (*frame.suffix, self.eos_id))
