"""The public tokenizer."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hfplug.backends.loading import load_backend
from hfplug.buffers import BARE, Frame, Int32s, Int64s
from hfplug.errors import TokenizerFileError
from hfplug.inputs import as_texts, one_text
from hfplug.inputs.checks import encode_text
from hfplug.loading.config import Config
from hfplug.loading.live import describe
from hfplug.loading.special_tokens import declared_special_tokens, well_known_end
from hfplug.loading.stored import TOKENIZER_FILE, locate, read_tokenizer_file
from hfplug.scheduling.scheduler import Scheduler
from hfplug.spec.source import Source
from hfplug.tables.version import ENGINE_VERSION

if TYPE_CHECKING:
    import pyarrow as pa

    from hfplug.streaming import Chunks

# Below this size, building buffers for the scheduler costs more than it can save.
_SHORT_TEXT_BYTES = 8192


class Tokenizer:
    """Gives the ids of Hugging Face `tokenizers`. It never changes, and threads may share it.

    Load one with `from_pretrained`, `from_file` or `from_hf`. Each of them takes:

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
        self._source = source
        self._config = config or {}
        self._workers = workers
        self._backend = load_backend(source, strict=strict)
        self._scheduler = Scheduler(source, self._backend, workers)

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path,
        *,
        revision: str | None = None,
        token: str | bool | None = None,
        workers: int | None = None,
        strict: bool = False,
    ) -> Self:
        """Load the tokenizer.json of a hub model or a folder, with the settings saved beside it."""
        return cls._read(*locate(name, revision, token), workers, strict)

    @classmethod
    def from_file(
        cls, path: str | Path, *, workers: int | None = None, strict: bool = False
    ) -> Self:
        """Load a tokenizer.json."""
        return cls.from_pretrained(Path(path), workers=workers, strict=strict)

    @classmethod
    def from_hf(cls, tokenizer: Any, *, workers: int | None = None, strict: bool = False) -> Self:
        """Copy a `tokenizers.Tokenizer` or a transformers tokenizer as it is now."""
        return cls(*describe(tokenizer), workers=workers, strict=strict)

    @classmethod
    def _read(cls, path: Path, config: Config, workers: int | None, strict: bool) -> Self:
        source = Source(read_tokenizer_file(path))
        try:
            return cls(source, config, workers=workers, strict=strict)
        except TokenizerFileError as error:
            raise TokenizerFileError(f"Cannot load {path}: {error}") from None

    @property
    def backend(self) -> str:
        """What encodes: "native", or "tokenizers" after a warned fallback."""
        return self._backend.name

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of one text."""
        data = encode_text(text, "the argument")
        frame = self._frame(add_special_tokens)
        if len(data) < _SHORT_TEXT_BYTES:
            return self._backend.encode_one(data, frame)
        ids: list[int] = self._scheduler.encode(one_text(data), frame).ids.tolist()
        return ids

    def encode_batch(self, texts: Iterable[str], add_special_tokens: bool = True) -> "pa.ListArray":
        """The ids of each text, as an Arrow list array of int32.

        `texts` is a list or iterable of `str`, an Arrow string array, a `datasets` column, or a
        pandas or polars series.
        """
        from hfplug.outputs import list_array

        rows = self._scheduler.encode(as_texts(texts), self._frame(add_special_tokens))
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

        frame = self._frame(add_special_tokens)
        limit = MAX_STRETCH if max_stretch is None else max_stretch
        for part in divide_stream(self._backend, chunks, max_stretch=limit):
            if len(ids := self._scheduler.encode(part, frame).ids):
                yield ids

    def greedy(self) -> "Tokenizer":
        """A tokenizer that takes the longest match in this BPE vocabulary. Its ids are not BPE's.

        It is lossless: `decode` gives back any text. So it neither normalizes nor adds a space,
        and it reads special tokens in the text as ordinary text.
        """
        from hfplug.training.greedy import GreedyTokenizer

        return GreedyTokenizer(self._source, self._config, workers=self._workers)

    def count(self, text: str, add_special_tokens: bool = True) -> int:
        """The number of ids in one text."""
        data = encode_text(text, "the argument")
        if len(data) < _SHORT_TEXT_BYTES:
            return len(self._backend.encode_one(data, self._frame(add_special_tokens)))
        return int(self.count_batch(one_text(data), add_special_tokens)[0])

    def count_batch(self, texts: Any, add_special_tokens: bool = True) -> Int64s:
        """The number of ids in each text, as a numpy int64 array. No id is stored."""
        frame = self._frame(add_special_tokens)
        return self._scheduler.count(as_texts(texts)) + (len(frame.prefix) + len(frame.suffix))

    def decode(self, ids: Any, skip_special_tokens: bool = True) -> str:
        """The text of a list, array or tensor of ids, or of one row of `encode_batch`."""
        for to_list in ("as_py", "to_pylist", "tolist"):
            if hasattr(ids, to_list):
                ids = getattr(ids, to_list)()
        ids = [ids] if isinstance(ids, int) else list(ids)
        try:
            return str(self._reference.decode(ids, skip_special_tokens))
        except (TypeError, OverflowError) as error:
            raise type(error)(
                f"decode takes one row of non-negative integer ids ({error})."
            ) from None

    def save(self, path: str | Path) -> None:
        """Write a tokenizer.json, to `path`, or into it if it is a folder or ends with a slash."""
        file = Path(path).expanduser()
        if file.is_dir() or not os.path.basename(path):
            file /= TOKENIZER_FILE
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self._source.text)

    def __repr__(self) -> str:
        return f"<hfplug.Tokenizer {self._source.digest[:12]} backend={self.backend!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The version is there for `datasets`, which hashes the pickle of a user's function.
        return _restore, (type(self), self._source, self._config, self._workers, ENGINE_VERSION)

    def _frame(self, add_special_tokens: bool) -> Frame:
        return self._backend.special_frame if add_special_tokens else BARE

    @property
    def _original_source(self) -> Source:
        """The tokenizer.json that has all the tokens, spelled as its users know them."""
        return self._source

    @cached_property
    def _reference(self) -> Any:
        """The same tokenizer in `tokenizers`, for decoding and vocabulary look-ups."""
        return self._source.reference()

    @cached_property
    def _special_tokens(self) -> dict[str, int]:
        return declared_special_tokens(self._source)

    def _token_id(self, token: str) -> int | None:
        """A special token's id is at hand if the engine confirms it. Others need `_reference`."""
        declared = self._special_tokens.get(token)
        if declared is not None and self._backend.encode_one(token.encode()) == [declared]:
            return declared
        found: int | None = self._reference.token_to_id(token)
        return found

    def _end_of_text_id(self, token: str | int | None = None, argument: str = "eos_token=") -> int:
        """The id of the user's `token`, if any. Errors tell the user to pass `argument`."""
        if token is None:
            token = self._config.get("eos_token") or well_known_end(
                list(self._special_tokens), argument
            )
        if isinstance(token, str):
            if (found := self._token_id(token)) is not None:
                return found
        elif 0 <= token < 2**31 and self._reference.id_to_token(token) is not None:
            return int(token)
        raise ValueError(
            f"The end-of-text token {token!r} is not in the vocabulary. "
            f"Pass one that is as {argument}."
        )


def _restore(
    cls: type[Tokenizer], source: Source, config: Config, workers: int | None, _version: str
) -> Tokenizer:
    return cls(source, config, workers=workers)


def as_tokenizer(tok: Any) -> Tokenizer:
    """Accept a Tokenizer, a hub name, a path or a Hugging Face tokenizer."""
    if isinstance(tok, Tokenizer):
        return tok
    if isinstance(tok, str | os.PathLike):
        return Tokenizer.from_pretrained(tok if isinstance(tok, str) else Path(tok))
    return Tokenizer.from_hf(tok)
