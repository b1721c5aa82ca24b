"""Check what the user asked to have written, and fill in what they left open."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hfplug.corpus.plan.plan import whole_number
from hfplug.corpus.read import Corpus
from hfplug.corpus.write.encoder import LengthLimit
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.kept_types import refuse_unstorable
from hfplug.errors import SourceError

_LARGEST_WHOLE_FILE = 2 << 30  # a Parquet row of it takes about 10 GB of memory


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Each field is a keyword of `tokenize`. `mix` has some of them."""

    format: str
    append_eos: bool | None
    eos_token: str | int | None
    id_bytes: int | None
    compression: str | None
    keep: Sequence[str]
    return_labels: bool
    block_size: int | None
    overflow: str | None = None
    shuffle: bool
    seed: int | None
    validation: float | None = None
    min_tokens: int | None = None
    max_length: int | None = None
    drop_unlabeled: bool = False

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
        self._check_lengths()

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

    def _check_lengths(self) -> None:
        for name in ("min_tokens", "max_length"):
            if (value := getattr(self, name)) is not None and whole_number(name, value) < 0:
                raise ValueError(f"`{name}=` cannot be negative, as {value} is.")
        if self.drop_unlabeled and not self.return_labels:
            raise ValueError("`drop_unlabeled=True` needs `return_labels=True`.")
        if self.overflow is None:
            return
        if self.limit is None:
            raise ValueError(
                "`overflow=` is for rows beyond `max_length=`, or for chats with labels beyond "
                "`block_size=`. Other documents are cut into blocks without loss."
            )
        choices = ["error", "drop"] + ["truncate"] * self.return_labels
        if self.overflow not in (choices := choices + ["split"] * (not self.max_length)):
            raise ValueError(
                f"`overflow=` must be one of {', '.join(choices)} here, not {self.overflow!r}."
            )

    @property
    def limit(self) -> LengthLimit | None:
        blocks = self.block_size if self.return_labels else None
        options = {"max_length": self.max_length, "block_size": blocks}
        limits = [(int(length), name) for name, length in options.items() if length]
        return LengthLimit(*min(limits), self.overflow or "error") if limits else None

    @property
    def appends_eos(self) -> bool:
        usual = FORMATS[self.format].appends_eos or self.block_size or self.eos_token is not None
        return bool(usual if self.append_eos is None else self.append_eos)

    @property
    def needs_whole_documents(self) -> bool:
        return bool(self.shuffle or self.validation or self.min_tokens or self.max_length)

    def width(self, id_limit: int) -> int:
        """The bytes of an id."""
        usual = 2 if id_limit <= FORMATS[self.format].largest_narrow_vocabulary else 4
        if id_limit > 256 ** (width := int(self.id_bytes or usual)):
            raise ValueError(
                f"This tokenizer has ids up to {id_limit - 1:,}, which do not fit in {width} "
                "bytes. Leave out `id_bytes=`."
            )
        return width

    def refuse_misread_ids(self, id_limit: int) -> None:
        if self.format == "nanogpt" and self.width(id_limit) == 4 and not self.id_bytes:
            raise ValueError(
                f"This tokenizer has ids up to {id_limit - 1:,}, which take 4 bytes. nanoGPT's "
                "loader reads 2 bytes an id, and would notice nothing. Change its np.uint16 to "
                "np.uint32, and give `id_bytes=4`."
            )

    def check_corpus(self, corpus: Corpus) -> None:
        """Refuse what the output could not hold."""
        refuse_unstorable(corpus.kept_types)
        is_one_row = self.format == "parquet" and self.block_size is None
        for part in corpus.parts if is_one_row or self.needs_whole_documents else ():
            if part.is_one_document and part.size > _LARGEST_WHOLE_FILE:
                raise SourceError(
                    f"{part.name} is one document of {part.size:,} bytes, and at most 2 GiB can be "
                    "shuffled, held out, measured or written as one row of Parquet. Divide it with "
                    "`lines=True` or `separator=`, or give `block_size=` alone."
                )

    def recorded(self, id_limit: int, eos_id: int | None) -> dict[str, Any]:
        """The manifest's options. One at its default is left out, so that more can be added."""
        optional = {
            "keep": list(self.keep),
            "return_labels": bool(self.return_labels),
            "block_size": int(self.block_size or 0),
            "validation": float(self.validation or 0),
            "min_tokens": int(self.min_tokens or 0),
            "max_length": int(self.max_length or 0),
            "overflow": self.limit and self.limit.overflow,
            "drop_unlabeled": bool(self.drop_unlabeled),
        }
        return {
            "format": self.format,
            "id_bytes": self.width(id_limit),
            "compression": self.compression or FORMATS[self.format].compressions[0],
            "eos_id": eos_id,
            **{name: value for name, value in optional.items() if value},
            **({"shuffle": True, "seed": int(self.seed or 0)} if self.shuffle else {}),
        }
