"""A short text's tokens, from its ids alone."""

from weakref import WeakKeyDictionary

from hfplug.arrays.flat import RowTemplate
from hfplug.core import Core
from hfplug.engine.layout import FIRST
from hfplug.postprocess.row_spec import RowSpec

_tables: WeakKeyDictionary[Core, dict[int, str]] = WeakKeyDictionary()


def spell(core: Core, spec: RowSpec, text: str) -> list[str] | None:
    """The tokens of the row, or None where only aligning them with the text can tell."""
    if not (spec.is_plain and spec.row_template):
        return None
    if (table := _tables.get(core)) is None:
        table = _tables[core] = _fixed_spellings(core)
    ids = core.backend.encode_one(text.encode(), RowTemplate(limit=spec.row_template.limit))
    try:
        tokens = list(map(table.__getitem__, ids))
    except KeyError:
        return None
    if not spec.template.specials:
        return tokens
    specials = [special.token for special in spec.template.specials]
    at = spec.template.slots.index(FIRST)
    return specials[:at] + tokens + specials[at:]


def _fixed_spellings(core: Core) -> dict[int, str]:
    """All tokens but those that may be spelled as they stood in the text."""
    vocabulary = core.vocabulary
    if len(vocabulary.ids) > len(vocabulary.tokens):  # some id has two spellings
        return {}
    varying = {
        vocabulary.ids.get(token["content"])
        for token in core.source.added_tokens()
        if token["lstrip"] or token["rstrip"] or token["normalized"]
    }
    varying.add(vocabulary.unknown_id)
    return {id: token for id, token in vocabulary.tokens.items() if id not in varying}
