"""Check what the user asked `tokenize` to write, and fill in what they left open."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hfplug.core import Core
from hfplug.corpus.plan.plan import whole_number
from hfplug.corpus.read import Corpus
from hfplug.corpus.write.encoder import DocumentEncoder
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import WriterOptions
from hfplug.corpus.write.kept_types import refuse_unstorable
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.errors import SourceError

_LARGEST_WHOLE_FILE = 2 << 30  # a Parquet row of it takes about 10 GB of memory


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Each field is a keyword of `tokenize`."""

    format: str
    add_special_tokens: bool
    append_eos: bool | None
    eos_token: str | int | None
    id_bytes: int | None
    compression: str | None
    keep: Sequence[str]
    return_labels: bool
    block_size: int | None
    shuffle: bool
    seed: int | None
    validation: float | None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f"`format=` must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.id_bytes not in (None, 2, 4):
            raise ValueError(f"`id_bytes=` must be 2 or 4, not {self.id_bytes!r}.")
        if self.compression not in (None, *(choices := FORMATS[self.format].compressions)):
            raise ValueError(
                f"`compression=` must be {' or '.join(choices)} for {self.format}, "
                f"not {self.compression!r}."
            )
        if self.eos_token is not None and self.append_eos is not None and not self.append_eos:
            raise ValueError("Give `eos_token=` or `append_eos=False`, not both.")
        self._check_columns()
        self._check_rows()

    def _check_columns(self) -> None:
        for given, name in [(self.keep, "keep="), (self.return_labels, "return_labels=True")]:
            if given and not FORMATS[self.format].has_columns:
                raise ValueError(
                    f"{self.format} files hold nothing but ids. Leave out `{name}`, or write "
                    "`format='parquet'`."
                )
        if self.keep and self.block_size is not None:
            raise ValueError("A block joins several documents: give `keep=` or `block_size=`.")
        if taken := set(self.keep) & {"input_ids", *["labels"] * bool(self.return_labels)}:
            raise ValueError(f"The output has its own column {min(taken)!r}. Take it from `keep=`.")

    def _check_rows(self) -> None:
        longest = FORMATS[self.format].longest_row
        size = self.block_size
        if size is not None and not 0 < whole_number("block_size", size) <= longest:
            raise ValueError(f"`block_size=` must be from 1 to {longest:,}, not {size}.")
        share = self.validation
        if share is not None and not (isinstance(share, Real) and 0 <= share < 1):
            raise ValueError(
                f"`validation=` is a share of the documents below 1, such as 0.01, not {share!r}."
            )
        if self.seed is not None and whole_number("seed", self.seed) < 0:
            raise ValueError(f"`seed=` cannot be negative, as {self.seed} is.")
        if self.seed and not self.shuffle:
            warnings.warn("`seed=` has no effect without `shuffle=True`.", stacklevel=5)

    def check_corpus(self, corpus: Corpus) -> None:
        """Refuse what the output could not hold."""
        if corpus.parts and (kept := corpus.parts[0].kept):
            refuse_unstorable(kept.types)
        is_one_row = self.format == "parquet" and self.block_size is None
        for part in corpus.parts if is_one_row or self.shuffle or self.validation else ():
            if part.is_one_document and part.size > _LARGEST_WHOLE_FILE:
                raise SourceError(
                    f"{part.name} is one document of {part.size:,} bytes, and at most 2 GiB can be "
                    "shuffled, held out or written as one row of Parquet. Divide it with "
                    "`lines=True` or `separator=`, or give `block_size=` alone."
                )

    def encoder(self, core: Core) -> DocumentEncoder:
        usual = FORMATS[self.format].appends_eos or self.block_size or self.eos_token is not None
        eos_id = None
        if usual if self.append_eos is None else self.append_eos:
            eos_id = core.eos_id(self.eos_token, "`eos_token=` (or give `append_eos=False`)")
        share = float(self.validation) if self.validation else None
        return DocumentEncoder(
            core,
            bool(self.add_special_tokens),
            eos_id,
            labels=bool(self.return_labels),
            validation=share,
            whole=bool(self.shuffle or share),
        )

    def writer(self, tok: Any, encoder: DocumentEncoder) -> ShardWriter:
        """`tok` is the tokenizer as the user gave it."""
        core, kind = encoder.core, FORMATS[self.format]
        id_bytes = self.id_bytes or (2 if core.id_limit <= kind.largest_narrow_vocabulary else 4)
        if core.id_limit > 256**id_bytes:
            raise ValueError(
                f"This tokenizer has ids up to {core.id_limit - 1:,}, which do not fit in "
                f"{id_bytes} bytes. Leave out `id_bytes=`."
            )
        if self.format == "nanogpt" and id_bytes == 4:
            warnings.warn(
                "These ids take 4 bytes each, but nanoGPT's own loader reads 2 bytes an id and "
                "notices nothing. Change its np.uint16 to np.uint32.",
                stacklevel=3,
            )
        is_named = isinstance(tok, str | os.PathLike)
        options = WriterOptions(
            os.fspath(tok) if is_named else f"tokenizer-{core.source.digest[:12]}",
            core.id_limit,
            int(id_bytes),
            self.compression or kind.compressions[0],
            encoder.eos_id,
            None if self.block_size is None else int(self.block_size),
            encoder.labels,
        )
        return ShardWriter(self.format, options, held_out=encoder.validation is not None)
