"""A loaded tokenizer, as the other packages use it. `Tokenizer` is its public face."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hfplug.arrays.flat import BARE, Int64s, Rows, RowTemplate, Texts
from hfplug.backends.loading import load_backend
from hfplug.errors import TokenizerFileError
from hfplug.parallel.batch.scheduler import Scheduler
from hfplug.pickling import reduced
from hfplug.spec.loading.config import Config
from hfplug.spec.loading.files import Location
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import Vocabulary, read_vocabulary

_WELL_KNOWN_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>")


class Core:
    """It never changes, and threads may share it."""

    is_greedy = False
    location: Location | None = None  # the folder or hub model that it was loaded from

    def __init__(
        self, source: Source, config: Config, workers: int | None = None, strict: bool = False
    ) -> None:
        self.source = source
        self.original_source = source  # with all the tokens, spelled as their users know them
        self.config = config
        self.workers = workers
        self.backend = load_backend(source, strict=strict)
        if self.backend.name != "native" and self.id_limit > 2**31:  # the engine's limit is lower
            raise TokenizerFileError(
                f"the tokenizer has the id {self.id_limit - 1}, and ids must be below 2**31"
            )
        self.scheduler = Scheduler(source, self.backend, workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(type(self), self.original_source, self.config, self.workers)

    def with_splitting(self, split_special_tokens: bool | None) -> "Core":
        """One that encodes special tokens in the text as ordinary text, or not. None keeps it."""
        if self.is_greedy or split_special_tokens in (None, self.source.split_special_tokens):
            return self
        source = replace(self.source, split_special_tokens=bool(split_special_tokens))
        core = Core(source, self.config, self.workers)
        core.location = self.location
        return core

    def encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Rows:
        """Each text's ids, from as many processes as the batch is worth."""
        return self.scheduler.encode(texts, row_template)

    def count(self, texts: Texts, row_template: RowTemplate = BARE) -> Int64s:
        """The length of each row that `encode` would give without a limit."""
        return self.scheduler.count(texts) + row_template.special_tokens

    def row_template(self, add_special_tokens: bool) -> RowTemplate:
        return self.backend.row_template if add_special_tokens else BARE

    def warn_of_second_start(self, texts: Texts, fix: str = "add_special_tokens=False") -> None:
        """For texts that are about to get special tokens. A rendered chat has its own already."""
        if not (token := self._start_token):
            return
        starts = texts.bounds[texts.continued : -1]
        starts = starts[np.diff(texts.bounds)[texts.continued :] >= len(token)]
        for at, byte in enumerate(token):
            if not len(starts := starts[texts.data[starts + at] == byte]):
                return
        warnings.warn(
            f"Some texts begin with {token.decode()!r}, and the tokenizer adds that token too, so "
            f"they start with it twice. If they are rendered prompts, pass {fix}.",
            stacklevel=2,
        )

    @cached_property
    def _start_token(self) -> bytes:
        prefix = () if self.source.split_special_tokens else self.backend.row_template.prefix[:1]
        tokens = self._special_tokens if prefix else {}
        return next((token.encode() for token, id in tokens.items() if id in prefix), b"")

    @cached_property
    def reference(self) -> Any:
        """The same tokenizer in `tokenizers`, for decoding and for checking ids."""
        return self.source.reference()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.original_source)

    @cached_property
    def id_limit(self) -> int:
        """One more than the largest id. A vocabulary may have gaps, so its length will not do."""
        around = self.row_template(True)
        return max([max(self.vocabulary.tokens, default=0), *around.prefix, *around.suffix]) + 1

    def token_id(self, token: str) -> int | None:
        # Reading a large vocabulary is slow, so first try the id written beside a special token.
        written = self._special_tokens.get(token)
        if written is not None and self.backend.encode_one(token.encode()) == [written]:
            return written
        return self.vocabulary.ids.get(token)

    def eos_id(self, token: str | int | None = None, argument: str = "eos_token=") -> int:
        """The id of the user's `token`, if any. Errors tell the user to pass `argument`."""
        if token is None:
            token = self.config.get("eos_token") or self._well_known_end(argument)
        if isinstance(token, str):
            if (found := self.token_id(token)) is not None:
                return found
        elif isinstance(token, bool | np.bool_):
            raise TypeError(f"{argument} takes a token or its id, not {token}.")
        elif token in self.vocabulary.tokens:
            return int(token)
        raise ValueError(
            f"The end-of-text token {token!r} is not in the vocabulary. "
            f"Pass one that is as {argument}."
        )

    def _well_known_end(self, argument: str) -> str:
        candidates = [name for name in _WELL_KNOWN_ENDS if name in self._special_tokens]
        if len(candidates) != 1:
            shown = ", ".join(map(repr, (candidates or list(self._special_tokens))[:8]))
            raise ValueError(
                f"This tokenizer does not say which token ends a text. Pass it as {argument}"
                + (f"; its special tokens include {shown}." if shown else ".")
            )
        return candidates[0]

    @cached_property
    def _special_tokens(self) -> dict[str, int]:
        added = self.original_source.added_tokens()
        return {token["content"]: token["id"] for token in added if token["special"]}
