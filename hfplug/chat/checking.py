"""`verify=`: do a random share of a batch again with Jinja and `tokenizers`, and compare."""

from dataclasses import replace

import numpy as np

from hfplug.arrays.flat import Rows
from hfplug.chat.columns import ChatColumn
from hfplug.chat.masks import Mask, text_of
from hfplug.chat.options import ChatOptions
from hfplug.chat.rendering import Rendered, render_column
from hfplug.core import Core
from hfplug.errors import MismatchError


def spot_check_chats(
    core: Core,
    column: ChatColumn,
    options: ChatOptions,
    rendered: Rendered,
    rows: Rows,
    mask: Mask | None,
    share: float,
) -> None:
    chosen = np.random.default_rng().random(len(rows)) < share
    sample = [chat if taken else None for chat, taken in zip(column.chats, chosen, strict=True)]
    expected = render_column(core, replace(column, stored=sample), replace(options, compiles=False))
    for row in np.flatnonzero(chosen).tolist():
        text, spans = text_of(expected.texts, row), expected.spans_of(row)
        _compare(row, "Texts", text, text_of(rendered.texts, row))
        _compare(row, "Assistant spans", spans, rendered.spans_of(row))
        if row in rendered.sanitized:  # `tokenizers` alone does not define its ids
            continue
        own = slice(rows.bounds[row], rows.bounds[row + 1])
        encoding = core.reference.encode(text, add_special_tokens=False)
        _compare(row, "Ids", encoding.ids, rows.ids[own].tolist())
        if mask is not None:
            marked = [
                any(first < end and start < last for start, end in spans)
                for first, last in encoding.offsets
            ]
            _compare(row, "Assistant masks", marked, mask[own].tolist())


def _compare(row: int, what: str, expected: object, actual: object) -> None:
    if expected != actual:
        raise MismatchError(
            f"{what} differ in row {row} of this batch: the reference gives {expected!r:.300} and "
            f"hfplug {actual!r:.300}. This is a bug in hfplug. Please report it with the "
            "tokenizer, the template and the chat."
        )
