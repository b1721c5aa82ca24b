"""Each tokenizer, used in its best way. None adds special tokens, which gigatoken cannot do."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

Flat = tuple[np.ndarray, np.ndarray]  # all ids, and the n + 1 edges of their rows


def edges(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def flat_lists(rows: list[list[int]]) -> Flat:
    return np.fromiter(chain.from_iterable(rows), np.int32), edges(list(map(len, rows)))


class Contender:
    """`encode` and `count` are timed on prepared input. `map` also pays for the Arrow glue."""

    module: str
    glue: tuple[str, ...] = ()  # other modules, which are imported before the timing
    is_peer = True  # whether it can be "the fastest peer"
    is_slow = False  # whether it is timed on a sample

    def __init__(self, path: str, cores: int) -> None:
        raise NotImplementedError

    def prepare(self, texts: pa.Array) -> Any:
        return texts.to_pylist()

    def encode(self, batch: Any) -> Any:
        raise NotImplementedError

    def flatten(self, encoded: Any) -> Flat:
        raise NotImplementedError

    def count(self, batch: Any) -> Any:
        return np.diff(self.flatten(self.encode(batch))[1])

    def mapper(self, after_batch: Callable[[pa.Array], None]) -> Callable[..., Any]:
        """From a dataset of "text" and options for `map`, to a dataset of "input_ids" alone.

        A peer calls `after_batch` with its texts, so that it can be stopped once it has lost.
        """

        def tokenize(table: pa.Table) -> pa.Table:
            column = table["text"]
            texts = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            ids, bounds = self.flatten(self.encode(self.prepare(texts)))
            rows = pa.ListArray.from_arrays(bounds.astype(np.int32), ids.view(np.int32))
            after_batch(texts)
            return pa.table({"input_ids": rows})

        return lambda dataset, **options: dataset.with_format("arrow").map(tokenize, **options)


class Hfplug(Contender):
    module = "hfplug"
    is_peer = False

    def __init__(self, path: str, cores: int) -> None:
        import hfplug

        self.tok = hfplug.Tokenizer.from_file(path, workers=cores, strict=True)

    def prepare(self, texts: pa.Array) -> Any:
        return texts

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch(batch, add_special_tokens=False)

    def flatten(self, encoded: Any) -> Flat:
        return encoded.values.to_numpy(), encoded.offsets.to_numpy()

    def count(self, batch: Any) -> Any:
        return self.tok.count_batch(batch, add_special_tokens=False)

    def mapper(self, after_batch: Callable[[pa.Array], None]) -> Callable[..., Any]:
        import hfplug

        return plain_mapper(hfplug.tokenize_fn(self.tok, "text", **IDS_ONLY))


IDS_ONLY = dict.fromkeys(
    ["add_special_tokens", "return_attention_mask", "return_token_type_ids"], False
)


def plain_mapper(function: Callable[..., Any]) -> Callable[..., Any]:
    """`Dataset.map` as users call it, under the default format."""
    return lambda dataset, **options: dataset.map(function, remove_columns=["text"], **options)


class Transformers(Contender):
    module = "transformers.tokenization_utils_tokenizers"
    is_peer = False
    is_slow = True

    def __init__(self, path: str, cores: int) -> None:
        from transformers import PreTrainedTokenizerFast

        self.tok = PreTrainedTokenizerFast(tokenizer_file=path)

    def encode(self, batch: Any) -> Any:
        return self.tok(batch, **IDS_ONLY)

    def flatten(self, encoded: Any) -> Flat:
        return flat_lists(encoded["input_ids"])

    def count(self, batch: Any) -> Any:
        return list(map(len, self.encode(batch)["input_ids"]))

    def mapper(self, after_batch: Callable[[pa.Array], None]) -> Callable[..., Any]:
        return plain_mapper(lambda batch: self.encode(batch["text"]))


class Tokenizers(Contender):
    module = "tokenizers"
    is_peer = False
    is_slow = True

    def __init__(self, path: str, cores: int) -> None:
        import tokenizers

        self.tok = unpadded(tokenizers.Tokenizer.from_file(path))

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch_fast(batch, add_special_tokens=False)

    def flatten(self, encoded: Any) -> Flat:
        return flat_lists([row.ids for row in encoded])

    def count(self, batch: Any) -> Any:
        return list(map(len, self.encode(batch)))


def unpadded(tok: Any) -> Any:
    tok.no_padding()
    tok.no_truncation()
    return tok


class Tokenizers1(Tokenizers):
    is_peer = True
    is_slow = False

    def __init__(self, path: str, cores: int) -> None:
        import tokenizers

        tokenizers.set_max_threads(cores)
        self.tok = tokenizers.Tokenizer.from_file(path).compile()

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch(batch, add_special_tokens=False, padding=None, truncation=None)

    def flatten(self, encoded: Any) -> Flat:
        rows = [np.from_dlpack(row.ids_dlpack) for row in encoded]
        return np.concatenate(rows, dtype=np.int32), edges(list(map(len, rows)))


class Tokie(Contender):
    module = "tokie"

    def __init__(self, path: str, cores: int) -> None:
        import tokie

        self.tok = unpadded(tokie.Tokenizer.from_json(path))

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch_flat(batch, add_special_tokens=False)

    def flatten(self, encoded: Any) -> Flat:
        return encoded[0], edges(encoded[1])

    def count(self, batch: Any) -> Any:
        return self.tok.count_tokens_batch(batch)


class Fastokens(Contender):
    module = "fastokens"

    def __init__(self, path: str, cores: int) -> None:
        import fastokens

        self.tok = unpadded(fastokens.Tokenizer.from_file(path))

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch_flat(batch, add_special_tokens=False)

    def flatten(self, encoded: Any) -> Flat:
        return np.frombuffer(encoded[0], np.int32), np.frombuffer(encoded[1], np.int64)


class Snaptokens(Fastokens):
    module = "snaptokens"

    def __init__(self, path: str, cores: int) -> None:
        import snaptokens

        self.tok = unpadded(snaptokens.Tokenizer.from_file(path))


class Gigatoken(Contender):
    module = "gigatoken"
    glue = ("awkward",)

    def __init__(self, path: str, cores: int) -> None:
        import gigatoken

        self.tok = gigatoken.Tokenizer(path)
        self.parallel = cores > 1

    def prepare(self, texts: pa.Array) -> Any:
        """An Awkward array on Arrow's own buffers: no copy, and no Python strings."""
        import awkward as ak

        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
        chars = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]
        strings = ak.contents.ListOffsetArray(
            ak.index.Index64(bounds.astype(np.int64) - bounds[0]),
            ak.contents.NumpyArray(chars, parameters={"__array__": "char"}),
            parameters={"__array__": "string"},
        )
        return ak.Array(strings)

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch(batch, parallel=self.parallel)

    def flatten(self, encoded: Any) -> Flat:
        return encoded.layout.content.data, encoded.layout.offsets.data


class Nanotoken(Contender):
    module = "nanotoken"
    is_peer = False  # it reads only WordPiece, so it is reported apart

    def __init__(self, path: str, cores: int) -> None:
        import nanotoken

        self.tok = nanotoken.Tokenizer(path)
        self.parallel = cores > 1

    def prepare(self, texts: pa.Array) -> Any:
        return texts.view(pa.binary()).to_pylist()

    def encode(self, batch: Any) -> Any:
        return self.tok.encode_batch(batch, add_special_tokens=False, parallel=self.parallel)

    def flatten(self, encoded: Any) -> Flat:
        return encoded.ids, encoded.offsets


OURS, REFERENCE, NEXT_TOKENIZERS = "hfplug", "tokenizers-0.23", "tokenizers-1.0"
CONTENDERS: dict[str, type[Contender]] = {
    OURS: Hfplug,
    "gigatoken": Gigatoken,
    "fastokens": Fastokens,
    "snaptokens": Snaptokens,
    "tokie": Tokie,
    NEXT_TOKENIZERS: Tokenizers1,
    "nanotoken": Nanotoken,
    REFERENCE: Tokenizers,
    "transformers": Transformers,
}
