"""A trained set BPE: its merges, its report, and encoding with them."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from librt.vecs import vec
from mypy_extensions import i32, i64
from numpy.typing import NDArray

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Int32s, Int64s, bounds_of
from hfplug.engine.training.set_codec import SetCodec
from hfplug.engine.training.set_records import ABSENT
from hfplug.errors import TokenizerFileError
from hfplug.inputs.containers import as_rows, is_arrow
from hfplug.pickling import reduced
from hfplug.training.sets.mapping import SetEncodeFn
from hfplug.training.sets.records import Atoms, as_array, flattened

_FORMAT = "hfplug-set-bpe"
_VERSION = 1


@dataclass(frozen=True)
class SetBPEReport:
    """What training saw and did. Tokens per record are means by weight."""

    records: int
    total_weight: float
    atoms: int
    merges: int
    vocab_size: int
    tokens_per_record_before: float
    tokens_per_record_after: float
    compression: float
    initial_pair_types: int
    heap_pops: int
    counter_updates: int
    workers: int

    def __str__(self) -> str:
        return "\n".join(
            f"{name.replace('_', ' '):<26}{round(value, 3):>14,}"
            for name, value in asdict(self).items()
        )


class SetBPE:
    """Encodes records with no order. Get one from `train_set_bpe` or `SetBPE.load`.

    `merges[i]` is the pair `(low, high)` of tokens that makes the token `atoms + i`.
    """

    def __init__(self, bins: Any, merges: list[tuple[int, int]], report: SetBPEReport) -> None:
        self._atoms = Atoms.checked(bins)
        self.bins = self._atoms.bins
        self.merges = merges
        self.report = report

    @property
    def vocab_size(self) -> int:
        return len(self._atoms) + len(self.merges)

    def encode(self, codes: Any) -> Any:
        """The tokens of a table of records, as an Arrow list array, or of one record, as a list.

        The lowest-ranked merge whose parents are both present is applied until there is none.
        Tokens come in the order of their lowest dimensions.
        """
        codes = as_array(codes, "codes")
        if codes.ndim == 1 and len(codes):
            return self._encode(codes[np.newaxis])[0].tolist()
        return list_array(*self._encode(codes))

    def decode(self, tokens: Any) -> Int32s:
        """The table of codes for rows of tokens, or one record's codes for one row."""
        if isinstance(tokens, pa.ListScalar):
            tokens = tokens.as_py()
        tokens = as_rows(tokens)
        if is_arrow(tokens) and pa.types.is_nested(tokens.type):
            return self._decode(*flattened(tokens, "tokens"))
        rows = tokens.to_pylist() if is_arrow(tokens) else list(tokens)
        if rows and np.ndim(rows[0]) == 0:
            return self._decode(np.array(rows), bounds_of([len(rows)])).ravel()
        return self._decode(np.array(list(chain.from_iterable(rows))), bounds_of(map(len, rows)))

    def map_fn(self, column: str = "codes", *, output_column: str = "input_ids") -> SetEncodeFn:
        """A function for `Dataset.map` that adds the tokens of the records in `column`."""
        return SetEncodeFn(self.encode, column, output_column)

    def save(self, path: str | Path) -> None:
        """Write the bins, merges and report as JSON."""
        header = {"format": _FORMAT, "version": _VERSION, "report": asdict(self.report)}
        text = json.dumps(header | {"bins": self.bins, "merges": self.merges})
        Path(path).expanduser().write_text(text + "\n", "utf-8")

    @classmethod
    def load(cls, path: str | Path) -> "SetBPE":
        """Read what `save` wrote."""
        try:
            stored = json.loads(Path(path).expanduser().read_bytes())
            if not isinstance(stored, dict) or stored.get("format") != _FORMAT:
                raise ValueError("it was not written by SetBPE.save")
            if stored["version"] != _VERSION:
                raise ValueError(
                    f"it has version {stored['version']}, and this hfplug reads {_VERSION}; "
                    "upgrade hfplug"
                )
            merges = [(low, high) for low, high in stored["merges"]]
            model = cls(stored["bins"], merges, SetBPEReport(**stored["report"]))
            _check_merges(Atoms(model.bins), merges)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise TokenizerFileError(f"Cannot load {path} as a set BPE: {cause}") from None
        return model

    def __repr__(self) -> str:
        return f"<hfplug.SetBPE dimensions={len(self.bins)} vocab_size={self.vocab_size}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(restore_set_bpe, self.bins, self.merges, asdict(self.report))

    @cached_property
    def _codec(self) -> SetCodec:
        merges = vec[i64](chain.from_iterable(self.merges))
        return SetCodec(vec[i32](self._atoms.dimensions()), merges, len(self.bins))

    def _encode(self, codes: NDArray[Any]) -> tuple[Int32s, Int64s]:
        cells = vec[i32](self._atoms.from_codes(codes).ravel())
        self._codec.encode(cells)
        table = np.asarray(cells, np.int32).reshape(-1, len(self.bins))
        active = table != ABSENT
        return table[active], bounds_of(active.sum(axis=1))

    def _decode(self, tokens: NDArray[Any], bounds: Int64s) -> Int32s:
        if tokens.size and (tokens.dtype.kind not in "iu" or tokens.ndim != 1):
            raise TypeError("decode takes a row of integer tokens, or a list of such rows.")
        if (unknown := (tokens < 0) | (tokens >= self.vocab_size)).any():
            raise ValueError(
                f"Token {tokens[unknown.argmax()]} is out of range: the vocabulary has "
                f"0 to {self.vocab_size - 1}."
            )
        cells = vec[i32](np.full((len(bounds) - 1) * len(self.bins), ABSENT, np.int32))
        clash = self._codec.decode(vec[i32](tokens.astype(np.int32)), vec[i64](bounds), cells)
        if clash >= 0:
            raise ValueError(f"Row {clash} is not a record: two of its tokens share a dimension.")
        return self._atoms.to_codes(np.asarray(cells, np.int32).reshape(-1, len(self.bins)))


def restore_set_bpe(bins: Any, merges: list[tuple[int, int]], report: dict[str, Any]) -> SetBPE:
    return SetBPE(bins, merges, SetBPEReport(**report))


def _check_merges(atoms: Atoms, merges: list[tuple[int, int]]) -> None:
    first_merged = len(atoms)
    homes = atoms.dimensions()
    covered: list[int] = []  # for each merged token, a bit for each of its dimensions

    def dimensions_of(token: int) -> int:
        return covered[token - first_merged] if token >= first_merged else 1 << int(homes[token])

    for rank, (low, high) in enumerate(merges):
        if not (type(low) is type(high) is int and 0 <= low < high < first_merged + rank):
            raise ValueError(f"merge {rank} is not a rising pair of earlier tokens")
        if dimensions_of(low) & dimensions_of(high):
            raise ValueError(f"merge {rank} joins two tokens that share a dimension")
        covered.append(dimensions_of(low) | dimensions_of(high))
    if len(set(merges)) < len(merges):
        raise ValueError("a merge is listed twice")
