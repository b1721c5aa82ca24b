"""Turn batches of documents into one shard's files."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hfplug.arrays.flat import RowTemplate
from hfplug.core import Core
from hfplug.corpus.read import DocumentBatch
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import Writer, WriterOptions
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.tokenizer import core_of

_MESSAGES_KEPT = 10  # about skipped records, in each shard


def _id_bytes(size: int, format: str, id_bytes: int | None) -> int:
    if id_bytes is None:
        id_bytes = 2 if size <= FORMATS[format].largest_narrow_vocabulary else 4
    if id_bytes not in (2, 4):
        raise ValueError(f"--id-bytes must be 2 or 4, not {id_bytes!r}.")
    if size > 256**id_bytes:
        raise ValueError(
            f"This tokenizer has ids up to {size - 1:,}, which do not fit in {id_bytes} bytes. "
            "Leave out --id-bytes."
        )
    return id_bytes


def _compression(format: str, compression: str | None) -> str:
    choices = ("zstd", "none") if format == "parquet" else ("none",)
    if compression not in (None, *choices):
        raise ValueError(
            f"--compression must be {' or '.join(choices)} for {format}, not {compression!r}."
        )
    return compression or choices[0]


@dataclass(frozen=True)
class ShardEncoder:
    """All that a worker needs to write any shard of a run."""

    core: Core
    format: str
    options: WriterOptions
    add_special_tokens: bool
    eos_id: int | None

    @classmethod
    def choose(
        cls,
        given: Any,
        format: str,
        id_bytes: int | None,
        compression: str | None,
        add_special_tokens: bool,
        append_eos: bool | None,
        eos_token: str | int | None,
    ) -> "ShardEncoder":
        """Fill in what the user left to the tokenizer and the format."""
        if append_eos is None:
            append_eos = eos_token is not None or FORMATS[format].appends_eos
        if eos_token is not None and not append_eos:
            raise ValueError("Give --eos-token or --no-append-eos, not both.")
        core = core_of(given)
        eos_id = None
        if append_eos:
            eos_id = core.eos_id(eos_token, "--eos-token, or give --no-append-eos")
        is_named = isinstance(given, str | os.PathLike)
        name = os.fspath(given) if is_named else f"tokenizer-{core.source.digest[:12]}"
        id_bytes = _id_bytes(core.id_limit, format, id_bytes)
        options = WriterOptions(name, core.id_limit, id_bytes, _compression(format, compression))
        return cls(core, format, options, bool(add_special_tokens), eos_id)

    def open(self, stem: Path) -> Writer:
        return FORMATS[self.format](stem, self.options)

    def write(self, stem: Path, batches: Iterable[DocumentBatch]) -> ShardInfo:
        """Write the files `stem.*`. With no documents, the record lists none of them."""
        record = ShardInfo()
        with closing(self.open(stem)) as writer:
            for batch in batches:
                if len(batch.texts):
                    rows = self.core.encode(batch.texts, self._row_template(batch.templated))
                    writer.write(rows, unfinished=batch.texts.unfinished)
                record.bytes += batch.texts.nbytes
                record.nulls += 0 if batch.nulls is None else int(batch.nulls.sum())
                record.skipped += len(batch.skipped)
                record.messages += map(str, batch.skipped[: _MESSAGES_KEPT - len(record.messages)])
            record.documents, record.tokens = writer.documents, writer.tokens
            if writer.documents:  # numpy cannot map an empty file
                record.files = writer.finish()
        return record

    def _row_template(self, templated: bool) -> RowTemplate:
        row_template = self.core.row_template(self.add_special_tokens and not templated)
        return row_template.ending_with(self.eos_id)
