"""The public tokenizer."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.core import Core
from hfplug.inputs import Nulls, as_texts, one_text
from hfplug.inputs.checks import check_nulls_option, encode_text
from hfplug.inputs.containers import as_builtin, is_instance
from hfplug.spec.loading.config import Config
from hfplug.spec.loading.files import TOKENIZER_FILE, Location
from hfplug.spec.loading.live import describe, prepare_for_copying
from hfplug.spec.loading.stored import load, named_in_errors
from hfplug.spec.saving import save_source
from hfplug.spec.source import Source
from hfplug.version import ENGINE_VERSION

if TYPE_CHECKING:
    import pyarrow as pa

    from hfplug.streaming import Chunks

# Below this size, building buffers for the scheduler costs more than it can save.
_SHORT_TEXT_BYTES = 8192
_TIKTOKEN = "tiktoken:"


class Tokenizer:
    """Gives the ids of Hugging Face `tokenizers`. It never changes, and threads may share it.

    Load one with `from_pretrained`, `from_file`, `from_hf` or `from_tiktoken`. Each of them takes:

    - `workers`: the most processes to encode with, counting the caller. The default is
      `HFPLUG_WORKERS`, or else the number of usable cores, up to 8.
    - `strict`: raise `UnsupportedError` for a pipeline that the engine does not cover, instead of
      warning and falling back to `tokenizers`.

    Padding and truncation stored in a tokenizer.json are not applied.
    """

    def __init__(
        self,
        source: Source,
        config: Config | None = None,
        *,
        workers: int | None = None,
        strict: bool = False,
    ) -> None:
        if not isinstance(source, Source):
            raise TypeError(
                "Load a tokenizer with Tokenizer.from_pretrained, from_file or from_hf."
            )
        self._core = Core(source, config or {}, workers, strict)

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path,
        *,
        revision: str | None = None,
        subfolder: str | None = None,
        token: str | bool | None = None,
        workers: int | None = None,
        strict: bool = False,
    ) -> Self:
        """Load the tokenizer of a hub model or a folder, with the settings saved beside it.

        `name` may also be a tokenizer.json, or an encoding such as "tiktoken:o200k_base".
        """
        if isinstance(name, str) and name.startswith(_TIKTOKEN):
            return cls.from_tiktoken(name.removeprefix(_TIKTOKEN), workers=workers, strict=strict)
        location = Location(name, revision, subfolder or "", token)
        source, config = load(location)
        file = location if location.is_file else f"the {TOKENIZER_FILE} of {location}"
        with named_in_errors(file):
            tok = cls(source, config, workers=workers, strict=strict)
        core_of(tok).location = None if location.is_file else location
        return tok

    @classmethod
    def from_file(
        cls, path: str | Path, *, workers: int | None = None, strict: bool = False
    ) -> Self:
        """Load a tokenizer.json."""
        return cls.from_pretrained(Path(path), workers=workers, strict=strict)

    @classmethod
    def from_hf(cls, tokenizer: Any, *, workers: int | None = None, strict: bool = False) -> Self:
        """Copy a `tokenizers.Tokenizer` or a transformers tokenizer as it is now."""
        prepare_for_copying(tokenizer)
        return cls(*describe(tokenizer), workers=workers, strict=strict)

    @classmethod
    def from_tiktoken(
        cls,
        encoding: Any,
        *,
        split_special_tokens: bool = False,
        workers: int | None = None,
        strict: bool = False,
    ) -> Self:
        """Copy a `tiktoken.Encoding`, or the one of that name.

        The ids are those of `encode(text, allowed_special="all")`, or with `split_special_tokens`
        those of `encode_ordinary`.
        """
        from hfplug.spec.tiktoken.encoding import describe_encoding

        source, config = describe_encoding(encoding, split_special_tokens)
        ids = [token["id"] for token in source.added_tokens()]
        # The fallback would find only one of two special tokens that share an id.
        return cls(source, config, workers=workers, strict=strict or len(set(ids)) < len(ids))

    @property
    def backend(self) -> str:
        """What encodes: "native", or "tokenizers" after a warned fallback."""
        return self._core.backend.name

    @property
    def vocab_size(self) -> int:
        """One more than the largest id, added tokens included: the rows that an embedding needs."""
        return self._core.id_limit

    @property
    def eos_token_id(self) -> int | None:
        """The id that ends a text in `pack_fn` and `tokenize`, or None if there is none."""
        try:
            return self._core.eos_id()
        except ValueError:
            return None

    def token_to_id(self, token: str) -> int | None:
        """The id of a token as the vocabulary spells it, or None if there is none."""
        return self._core.vocabulary.ids.get(token)

    def id_to_token(self, id: int) -> str | None:
        """The token as the vocabulary spells it, or None if no token has this id."""
        return self._core.vocabulary.tokens.get(operator.index(as_builtin(id)))

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of one text."""
        data = encode_text(text, "the argument")
        row_template = self._core.row_template(add_special_tokens)
        if len(data) < _SHORT_TEXT_BYTES:
            return self._core.backend.encode_one(data, row_template)
        ids: list[int] = self._core.encode(one_text(data), row_template).ids.tolist()
        return ids

    def encode_batch(
        self, texts: Iterable[str], add_special_tokens: bool = True, *, nulls: Nulls = "error"
    ) -> "pa.ListArray":
        """The ids of each text, as an Arrow list array of int32.

        `texts` is a list or iterable of `str`, an Arrow string array, a `datasets` column, or a
        pandas or polars series. With `nulls="empty"`, a null is encoded as an empty text.
        """
        from hfplug.arrays.arrow import list_array

        check_nulls_option(nulls)
        rows = self._core.encode(
            as_texts(texts, nulls), self._core.row_template(add_special_tokens)
        )
        return list_array(rows.ids, rows.bounds)

    def encode_stream(
        self, chunks: "Chunks", add_special_tokens: bool = True, *, max_stretch: int | None = None
    ) -> Iterator[Int32s]:
        """Yield the ids of one long text as they become final, in numpy int32 arrays.

        `chunks` is a binary file, or an iterable of UTF-8 `bytes` or of `str`, broken anywhere.
        Joined, the arrays are the ids of `encode`. Text is held back until the next safe cut, and
        more than `max_stretch` bytes without one (64 MiB by default) are a ValueError.
        """
        from hfplug.streaming import MAX_STRETCH, divide_stream

        row_template = self._core.row_template(add_special_tokens)
        limit = MAX_STRETCH if max_stretch is None else max_stretch
        for part in divide_stream(self._core.backend, chunks, max_stretch=limit):
            if len(ids := self._core.encode(part, row_template).ids):
                yield ids

    def greedy(self) -> "Tokenizer":
        """A tokenizer that takes the longest match in this BPE vocabulary. Its ids are not BPE's.

        It is lossless: `decode` gives back any text. So it neither normalizes nor adds a space,
        and it reads special tokens in the text as ordinary text.
        """
        core = self._core
        return self if core.is_greedy else _restore_greedy(core.source, core.config, core.workers)

    def count(self, text: str, add_special_tokens: bool = True) -> int:
        """The number of ids in one text."""
        data = encode_text(text, "the argument")
        row_template = self._core.row_template(add_special_tokens)
        if len(data) < _SHORT_TEXT_BYTES:
            return len(self._core.backend.encode_one(data, row_template))
        return int(self._core.count(one_text(data), row_template)[0])

    def count_batch(
        self, texts: Any, add_special_tokens: bool = True, *, nulls: Nulls = "error"
    ) -> Int64s:
        """The number of ids in each text, as a numpy int64 array. No id is stored."""
        check_nulls_option(nulls)
        return self._core.count(as_texts(texts, nulls), self._core.row_template(add_special_tokens))

    def decode(self, ids: Any, skip_special_tokens: bool = True) -> str:
        """The text of a list, array or tensor of ids, or of one row of `encode_batch`."""
        ids = as_builtin(ids)
        ids = [ids] if isinstance(ids, int) else list(ids)
        try:
            return str(self._core.reference.decode(ids, skip_special_tokens))
        except (TypeError, OverflowError) as error:
            raise type(error)(
                f"decode takes one row of non-negative integer ids ({error})."
            ) from None

    def decode_batch(self, rows: Any, skip_special_tokens: bool = True) -> list[str]:
        """The text of each row: of `encode_batch`, a `datasets` column, lists or a 2-D array."""
        rows = list(map(as_builtin, as_builtin(rows)))
        try:
            return list(self._core.reference.decode_batch(rows, skip_special_tokens))
        except (TypeError, OverflowError) as error:
            raise type(error)(
                f"decode_batch takes rows of non-negative integer ids ({error})."
            ) from None

    def save(self, path: str | Path) -> None:
        """Write a tokenizer.json, to `path`, or into it if it is a folder or ends with a slash."""
        if self._core.is_greedy:
            raise ValueError(
                "A tokenizer.json cannot describe greedy encoding: whoever loaded it would get "
                "BPE's ids. Save the original tokenizer, and call greedy() after loading it."
            )
        save_source(self._core.source, path)

    def __repr__(self) -> str:
        name = self._core.source.digest[:12] + " greedy" * self._core.is_greedy
        return f"<hfplug.Tokenizer {name} backend={self.backend!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        core = self._core
        build = _restore_greedy if core.is_greedy else type(self)
        # The version is there for `datasets`, which hashes the pickle of a user's function.
        return _restore, (build, core.original_source, core.config, core.workers, ENGINE_VERSION)


def core_of(tok: Any) -> Core:
    """The core of a Tokenizer, a hub name, a path, or a Hugging Face or tiktoken one."""
    if isinstance(tok, Core):
        return tok
    if isinstance(tok, str | os.PathLike):
        tok = Tokenizer.from_pretrained(tok if isinstance(tok, str) else Path(tok))
    elif is_instance(tok, "tiktoken", "Encoding"):
        tok = Tokenizer.from_tiktoken(tok)
    elif not isinstance(tok, Tokenizer):
        tok = Tokenizer.from_hf(tok)
    core: Core = tok._core  # noqa: SLF001 (the one way in)
    return core


def tokenizer_of(core: Core) -> Tokenizer:
    tok = Tokenizer.__new__(Tokenizer)
    tok._core = core  # noqa: SLF001 (the one way out)
    return tok


# Pickles name these two, so they keep their place and their parameters for good.
def _restore(
    build: Callable[..., Tokenizer], source: Source, config: Config, workers: int | None, _: str
) -> Tokenizer:
    return build(source, config, workers=workers)


def _restore_greedy(source: Source, config: Config, workers: int | None) -> Tokenizer:
    from hfplug.greedy import GreedyCore

    return tokenizer_of(GreedyCore(source, config, workers))
