"""One short text or pair, straight to lists. For so little, buffers cost more than they save."""

from collections.abc import Sequence

from hfplug.core import Core
from hfplug.engine.layout import PADDING
from hfplug.postprocess.batch import lay_out
from hfplug.postprocess.recipe import Recipe


def encode_short(core: Core, recipe: Recipe, texts: Sequence[str]) -> dict[str, list[int]]:
    """The columns of one row. The recipe must ask for neither offsets nor overflow."""
    encode = core.backend.encode_one
    names = recipe.options.columns[1:]
    if recipe.plain_row_template:
        ids = encode(texts[0].encode(), recipe.plain_row_template)
        row = {"input_ids": ids}
        for name in names:
            row[name] = [len(ids)] if name == "length" else [recipe.uniform[name]] * len(ids)
        return row

    bare = [encode(text.encode()) for text in texts]
    layout = lay_out(recipe, [(0, len(side)) for side in bare], False)
    runs = list(zip(layout.roles, layout.origins, layout.sizes, strict=True))
    ids = []
    for role, at, size in runs:
        ids += bare[role][at : at + size] if role < PADDING else [recipe.fill_ids[role]] * size
    row = {"input_ids": ids}
    for name in names:
        if name == "length":
            row[name] = [len(ids)]
            continue
        values = recipe.masks[name].tolist()
        row[name] = mask = []
        for role, _, size in runs:
            mask += [values[role]] * size
    return row
