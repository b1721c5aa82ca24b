"""The ids of rendered chats, and the mask of those to train."""

import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hfplug.arrays.flat import BARE, Rows, RowTemplate, Texts, bounds_of
from hfplug.chat.control_tokens import encode_pieces
from hfplug.chat.masks import Mask, assistant_mask
from hfplug.chat.prompts import after, shared_lengths
from hfplug.chat.renderer import Rendered
from hfplug.core import Core
from hfplug.errors import FallbackWarning
from hfplug.inputs.checks import check_size
from hfplug.parallel.batch.pending import Pending

Submit = Callable[[Texts, RowTemplate], Pending[Rows]]

_SANITIZED_WARNING = (
    "Some messages hold control tokens. sanitize_control_tokens leaves those few characters to "
    "tokenizers, which is right but slower."
)


def encode_chats(core: Core, rendered: Rendered) -> tuple[Rows, Mask | None]:
    """The ids, and the mask of those to train if there are spans."""
    parts = [rendered, rendered.prompts] if rendered.prompts else [rendered]
    encoded = encode_together(core, parts, lambda *given: Pending.of(core.encode(*given)))
    return with_mask(core, rendered, *encoded.result())


def encode_together(core: Core, parts: list[Rendered], submit: Submit) -> Pending[list[Rows]]:
    """The ids of each part's texts, from one batch. A template writes its own special tokens."""
    row_template = core.row_template(True) if parts[0].is_plain_text else BARE
    if len(parts) == 1:
        return submit(parts[0].texts, row_template).then(lambda rows: [rows])
    all_texts = [part.texts for part in parts]
    data = np.concatenate([own.data[own.bounds[0] : own.bounds[-1]] for own in all_texts])
    check_size(len(data), "these rendered chats")
    texts = Texts(data, bounds_of(np.concatenate([np.diff(own.bounds) for own in all_texts])))

    def divided(rows: Rows) -> list[Rows]:
        edges = pairwise(bounds_of(map(len, all_texts)).tolist())
        bounds = [rows.bounds[start : stop + 1] for start, stop in edges]
        return [Rows(rows.ids[own[0] : own[-1]], own - own[0]) for own in bounds]

    return submit(texts, row_template).then(divided)


def with_mask(
    core: Core, rendered: Rendered, rows: Rows, prompts: Rows | None = None
) -> tuple[Rows, Mask | None]:
    """The final ids and their mask, given the ids of the rendered texts and of their prompts."""
    rows, mask = with_span_mask(core, rendered, rows)
    if prompts is None or rendered.prompts is None or rendered.spans is None or mask is None:
        return rows, mask
    prompts, _ = with_span_mask(core, rendered.prompts, prompts)
    completion = after(rows, shared_lengths(prompts, rows))
    if len(rendered.spans.rows):
        has_spans = np.isin(np.arange(len(rows)), rendered.spans.rows)
        completion &= mask | np.repeat(~has_spans, np.diff(rows.bounds))
    return rows, completion


def with_span_mask(core: Core, rendered: Rendered, rows: Rows) -> tuple[Rows, Mask | None]:
    """The ids, with those of sanitized rows put right, and which of them lie in spans."""
    spans = rendered.spans
    mask = None if spans is None else assistant_mask(core, rendered.texts, rows, spans)
    if not rendered.sanitized:
        return rows, mask
    warnings.warn(_SANITIZED_WARNING, FallbackWarning, stacklevel=2)
    ids = np.split(rows.ids, rows.bounds[1:-1])
    masks = np.split(np.zeros(len(rows.ids), np.bool_) if mask is None else mask, rows.bounds[1:-1])
    for row, pieces in rendered.sanitized.items():
        edges = [edge for span in rendered.spans_of(row) for edge in span]
        found, masks[row] = encode_pieces(core, pieces, edges)
        ids[row] = np.array(found, np.int32)
    rows = Rows(np.concatenate(ids), bounds_of(map(len, ids)))
    return rows, None if mask is None else np.concatenate(masks)
