"""What a step works with: a batch of Arrow columns, and the trainer's tokenizer."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from transformers import PreTrainedTokenizerBase

from hfplug.arrays.flat import Rows, RowTemplate
from hfplug.backends.fallback import TEXT, single_template
from hfplug.chat import ChatOptions, sandbox
from hfplug.chat.encoding import encode_together, with_mask
from hfplug.chat.masks import Mask, assistant_mask
from hfplug.chat.renderer import Rendered
from hfplug.chat.rendering import render_as_given
from hfplug.core import Core
from hfplug.errors import UnsupportedError
from hfplug.inputs import as_texts
from hfplug.integrations.tokenizers_internals import processor_state
from hfplug.integrations.transformers.chat import token_mask
from hfplug.integrations.transformers.hook import EncodeHook
from hfplug.integrations.transformers.internals import ENCODE, check_class
from hfplug.parallel.batch.pending import Pending
from hfplug.spec.loading.live import live_config

Columns = dict[str, Any]  # Arrow arrays by name
Variables = list[dict[str, Any]] | None  # what each row gives its template beside the chat

_METHOD_OPTIONS = inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters.keys()


@dataclass
class Batch:
    columns: Columns
    like: Any  # a Dataset with these columns' features and transform
    function: Any  # TRL's, which the step stands for
    options: dict[str, Any]  # those that TRL gave `map` or `filter`
    config: Any  # the trainer's
    unusual: dict[str, Columns]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Any:
        column = self.columns[name]
        if column.null_count:
            raise UnsupportedError(f"a null in the column {name!r}")
        return column

    def mentions(self, name: str, helper: str | None = None) -> bool:
        """Whether TRL's function, or its `helper`, holds this name or string.

        That tells TRL's releases apart.
        """
        code = (self.function.__globals__[helper] if helper else self.function).__code__
        return name in code.co_names or name in code.co_consts

    def note(self, kind: str, rows: Any) -> None:
        """Have the first row of each `kind` compared with TRL's. `rows` is a mask of them."""
        if kind not in self.unusual and np.any(rows):
            row = int(np.argmax(rows))
            self.unusual[kind] = {name: one.take([row]) for name, one in self.columns.items()}

    def is_text(self, name: str) -> bool:
        return self.columns[name].type in (pa.string(), pa.large_string())

    def values(self, name: str) -> list[Any]:
        """A column as TRL's function sees it."""
        if name not in self:
            return [None] * len(self)
        column = {name: self.like.features.decode_column(self.columns[name].to_pylist(), name)}
        transform = self.like.format["format_kwargs"].get("transform")
        return list((transform(column) if transform else column)[name])

    def chats(self, *names: str) -> tuple[Any, ...]:
        """Columns of messages, which stay in Arrow if every field of a message is a string."""
        if not all(self[name].value_lengths().to_numpy().all() for name in names):
            raise UnsupportedError("an empty list of messages")
        return tuple(self[name] if is_flat(self[name]) else self.values(name) for name in names)

    def variables(self, tools: list[Any] | None = None) -> Variables:
        if tools is None and "tools" not in self and "chat_template_kwargs" not in self:
            return None
        tools = tools or [json.loads(t) if isinstance(t, str) else t for t in self.values("tools")]
        self.note("tools", list(map(bool, tools)))
        self.note("no tools", [own is None for own in tools])
        self.note("empty tools", [own == [] for own in tools])
        if self.mentions("_tokenize"):  # the releases that have it take an empty list for none
            tools = [own or None for own in tools]
        rows = [{} if own is None else {"tools": own} for own in tools]
        if "chat_template_kwargs" in self:
            given = self.values("chat_template_kwargs")
            rows = [row | own for row, own in zip(rows, given, strict=True)]
        if options := set().union(*rows) & _METHOD_OPTIONS - {"tools", "documents"}:
            raise UnsupportedError(f"{min(options)} in chat_template_kwargs")
        return rows


def is_flat(chats: Any) -> bool:
    """Whether each field of each message is a string."""
    if not pa.types.is_struct(getattr(chats.type, "value_type", pa.null())):
        return False
    fields = chats.flatten().flatten()
    return all(f.type in (pa.string(), pa.large_string()) and not f.null_count for f in fields)


class Encoder:
    """Gives the ids of a transformers tokenizer's call and of its `apply_chat_template`."""

    def __init__(self, tokenizer: Any) -> None:
        kind = type(tokenizer)
        check_class(kind)
        for name in ("__call__", "apply_chat_template"):
            if getattr(kind, name) is not getattr(PreTrainedTokenizerBase, name):
                raise UnsupportedError(f"{kind.__name__}, which has its own {name}")
        hook = getattr(getattr(tokenizer, ENCODE), "__self__", None)
        self._hook = hook if isinstance(hook, EncodeHook) else EncodeHook(tokenizer, None)
        bare = self._hook.core(bool(tokenizer.split_special_tokens))
        self._core = Core(bare.source, live_config(tokenizer), bare.workers)
        self._processor = processor_state(tokenizer.backend_tokenizer)
        self.tokenizer = tokenizer

    def __repr__(self) -> str:
        """All that decides the ids, for a fingerprint."""
        return repr((self._core.source.digest, self._processor, self._core.config))

    def special_tokens(self) -> RowTemplate:
        around = single_template(self.tokenizer.backend_tokenizer)
        at = around.index(TEXT)
        if TEXT in around[at + 1 :]:
            raise UnsupportedError("a post-processor that repeats the text")
        return RowTemplate(tuple(around[:at]), tuple(around[at + 1 :]))

    def texts(self, columns: Sequence[Any], template: RowTemplate) -> Pending[list[Rows]]:
        parts = [self._core.scheduler.submit_encode(as_texts(one), template) for one in columns]
        return Pending(lambda: [part.result() for part in parts])

    def render(self, chats: tuple[Any, ...], variables: Variables, **options: Any) -> Rendered:
        rendered = render_as_given(self._core, chats, ChatOptions(**options), variables)
        if failures := rendered.refused | rendered.unmasked:
            raise UnsupportedError(next(iter(failures.values())))
        return rendered

    def chats(self, *parts: Rendered) -> Pending[list[Rows]]:
        def finish(ids: list[Rows]) -> list[Rows]:
            pairs = zip(parts, ids, strict=True)
            return [with_mask(self._core, replace(one, spans=None), rows)[0] for one, rows in pairs]

        submit = self._core.scheduler.submit_encode
        return encode_together(self._core, list(parts), submit).then(finish)

    def mask(self, rendered: Rendered, rows: Rows) -> Mask:
        """The ids that lie between the template's marks."""
        spans, texts = rendered.spans, rendered.texts
        assert spans is not None
        trims = b'"trim_offsets":true' in self._processor
        if sandbox.has_older_rules():
            # transformers 4 goes astray at a trimmed space, an empty span, or a last character of
            # several bytes.
            strings = texts.strings()
            places = zip(*(a.tolist() for a in (spans.rows, spans.starts, spans.ends)), strict=True)
            if trims or not all(s < e and strings[row][e - 1].isascii() for row, s, e in places):
                raise UnsupportedError("an assistant mask that transformers 4 cuts in its own way")
        if trims:
            core, spec = self._hook.encode(["a"], add_special_tokens=False).encodings[0].origin()
            return token_mask(core, spec, texts, spans)[0]
        return assistant_mask(self._core, texts, rows, spans)
