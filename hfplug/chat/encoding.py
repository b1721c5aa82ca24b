"""The ids of rendered chats, and their assistant mask."""

import warnings

import numpy as np

from hfplug.arrays.flat import Rows, bounds_of
from hfplug.chat.control_tokens import encode_pieces
from hfplug.chat.masks import Mask, assistant_mask
from hfplug.chat.rendering import Rendered
from hfplug.core import Core
from hfplug.errors import FallbackWarning

_SANITIZED_WARNING = (
    "Some messages hold control tokens. sanitize_control_tokens leaves those few characters to "
    "tokenizers, which is right but slower."
)


def encode_chats(core: Core, rendered: Rendered) -> tuple[Rows, Mask | None]:
    """Bare ids, as a template writes its own special tokens. There is a mask if there are spans."""
    return finish_chats(core, rendered, core.encode(rendered.texts))


def finish_chats(core: Core, rendered: Rendered, rows: Rows) -> tuple[Rows, Mask | None]:
    """The same, given the bare ids of the rendered texts."""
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
