"""A loaded tokenizer, as the other packages use it. `Tokenizer` is its public face."""

from functools import cached_property
from typing import Any

from hfplug.arrays.flat import BARE, Int64s, Rows, RowTemplate, Texts
from hfplug.backends.loading import load_backend
from hfplug.parallel.batch.scheduler import Scheduler
from hfplug.spec.loading.config import Config
from hfplug.spec.loading.special_tokens import declared_special_tokens, well_known_end
from hfplug.spec.source import Source


class Core:
    """It never changes, and threads may share it."""

    is_greedy = False

    def __init__(
        self, source: Source, config: Config, workers: int | None = None, strict: bool = False
    ) -> None:
        self.source = source
        self.original_source = source  # with all the tokens, spelled as their users know them
        self.config = config
        self.workers = workers
        self.backend = load_backend(source, strict=strict)
        self.scheduler = Scheduler(source, self.backend, workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.original_source, self.config, self.workers)

    def encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Rows:
        """Each text's ids, from as many processes as the batch is worth."""
        return self.scheduler.encode(texts, row_template)

    def count(self, texts: Texts, row_template: RowTemplate = BARE) -> Int64s:
        """The length of each row that `encode` would give without a limit."""
        return self.scheduler.count(texts) + row_template.special_tokens

    def row_template(self, add_special_tokens: bool) -> RowTemplate:
        return self.backend.row_template if add_special_tokens else BARE

    @cached_property
    def reference(self) -> Any:
        """The same tokenizer in `tokenizers`, for decoding and vocabulary look-ups."""
        return self.source.reference()

    def token_id(self, token: str) -> int | None:
        """A special token's id is at hand if the engine confirms it. Others need `reference`."""
        declared = self._special_tokens.get(token)
        if declared is not None and self.backend.encode_one(token.encode()) == [declared]:
            return declared
        found: int | None = self.reference.token_to_id(token)
        return found

    def eos_id(self, token: str | int | None = None, argument: str = "eos_token=") -> int:
        """The id of the user's `token`, if any. Errors tell the user to pass `argument`."""
        if token is None:
            token = self.config.get("eos_token") or well_known_end(
                list(self._special_tokens), argument
            )
        if isinstance(token, str):
            if (found := self.token_id(token)) is not None:
                return found
        elif 0 <= token < 2**31 and self.reference.id_to_token(token) is not None:
            return int(token)
        raise ValueError(
            f"The end-of-text token {token!r} is not in the vocabulary. "
            f"Pass one that is as {argument}."
        )

    @cached_property
    def _special_tokens(self) -> dict[str, int]:
        return declared_special_tokens(self.original_source)
