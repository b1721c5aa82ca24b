"""The public tokenizer."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakKeyDictionary

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.core import Core
from hfplug.inputs import Nulls, as_texts, one_text
from hfplug.inputs.checks import check_nulls_option, encode_text
from hfplug.inputs.column_method import column_method
from hfplug.inputs.containers import as_builtin, is_instance
from hfplug.pickling import reduced
from hfplug.spec.chat_pipeline import load_for_chats
from hfplug.spec.loading.config import Config
from hfplug.spec.loading.files import TOKENIZER_FILE, Location
from hfplug.spec.loading.live import describe, prepare_for_copying
from hfplug.spec.loading.rebuilding import transformers_departs
from hfplug.spec.loading.stored import load, named_in_errors
from hfplug.spec.saving import save_tokenizer
from hfplug.spec.source import Source

if TYPE_CHECKING:
    from pyarrow import ListArray

    from hfplug.streaming import Chunks
else:
    ListArray = Any  # annotations can be evaluated, and pyarrow is slow to import

# Below this size, building buffers for the scheduler costs more than it can save.
_SHORT_TEXT_BYTES = 8192
_TIKTOKEN = "tiktoken:"
_T = TypeVar("_T", bound="Tokenizer")
_chat_cores: WeakKeyDictionary[Core, Core | None] = WeakKeyDictionary()  # None: the core itself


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
        tok = _load(cls, Location(name, revision, subfolder or "", token), workers, strict)
        if transformers_departs(core_of(tok).source):
            _tell_once_of_other_ids(str(core_of(tok).location))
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

    @column_method
    def encode_batch(
        self, texts: Iterable[str], add_special_tokens: bool = True, *, nulls: Nulls = "error"
    ) -> ListArray:
        """The ids of each text, as an Arrow list array of int32.

        `texts` is a list or iterable of `str`, an Arrow string array, a `datasets` column, or a
        pandas or polars series. `add_special_tokens=False` gives the bare ids. With
        `nulls="empty"`, a null is encoded as an empty text.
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
        return self if core.is_greedy else greedy_tokenizer(core.source, core.config, core.workers)

    def count(self, text: str, add_special_tokens: bool = True) -> int:
        """The number of ids in one text."""
        data = encode_text(text, "the argument")
        row_template = self._core.row_template(add_special_tokens)
        if len(data) < _SHORT_TEXT_BYTES:
            return len(self._core.backend.encode_one(data, row_template))
        return int(self._core.count(one_text(data), row_template)[0])

    @column_method
    def count_batch(
        self, texts: Any, add_special_tokens: bool = True, *, nulls: Nulls = "error"
    ) -> Int64s:
        """The number of ids in each text, as a numpy int64 array. No id is stored.

        It takes `add_special_tokens` and `nulls` as `encode_batch` does.
        """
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
        """Write a tokenizer.json to `path`. A folder, or a path with a last slash, gets the
        settings too.
        """
        if self._core.is_greedy:
            raise ValueError(
                "A tokenizer.json cannot describe greedy encoding: whoever loaded it would get "
                "BPE's ids. Save the original tokenizer, and call greedy() after loading it."
            )
        save_tokenizer(self._core.source, self._core.config, path)

    def __repr__(self) -> str:
        name = self._core.source.digest[:12] + " greedy" * self._core.is_greedy
        return f"<hfplug.Tokenizer {name} backend={self.backend!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        core = self._core
        build = greedy_tokenizer if core.is_greedy else type(self)
        return reduced(build, core.original_source, core.config, workers=core.workers)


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


def quiet_core_of(tok: Any) -> Core:
    """`core_of`, without the warning that concerns only plain text."""
    if isinstance(tok, str | os.PathLike) and not str(tok).startswith(_TIKTOKEN):
        tok = _load(Tokenizer, Location(tok if isinstance(tok, str) else Path(tok)))
    return core_of(tok)


def chat_core_of(tok: Any) -> Core:
    """The core for rendered chats, whose ids are those of `apply_chat_template`.

    It is `core_of(tok)`, unless that was loaded from files whose pipeline transformers replaces.
    """
    core = quiet_core_of(tok)
    if core not in _chat_cores:
        source = load_for_chats(core.source, core.config, core.location)
        _chat_cores[core] = None if source is core.source else _with_source(core, source)
    return _chat_cores[core] or core


def tokenizer_of(core: Core) -> Tokenizer:
    tok = Tokenizer.__new__(Tokenizer)
    tok._core = core  # noqa: SLF001 (the one way out)
    return tok


def greedy_tokenizer(source: Source, config: Config, workers: int | None) -> Tokenizer:
    from hfplug.greedy import GreedyCore

    return tokenizer_of(GreedyCore(source, config, workers))


def _load(
    cls: type[_T], location: Location, workers: int | None = None, strict: bool = False
) -> _T:
    source, config = load(location)
    with named_in_errors(location if location.is_file else f"the {TOKENIZER_FILE} of {location}"):
        tok = cls(source, config, workers=workers, strict=strict)
    core_of(tok).location = None if location.is_file else location
    return tok


def _with_source(core: Core, source: Source) -> Core:
    changed = Core(source, core.config, core.workers)
    changed.location = core.location
    return changed


@cache
def _tell_once_of_other_ids(name: str) -> None:
    warnings.warn(
        f"transformers builds another pipeline for {name} than its files describe. Plain text "
        "gets the ids of the files, and chats those of apply_chat_template. For transformers' ids "
        "on plain text too, pass AutoTokenizer.from_pretrained(...) in place of the name, or the "
        "folder that its save_pretrained writes.",
        stacklevel=3,
    )
