"""What the post-processor of a tokenizer.json does to one text or a pair."""

from dataclasses import dataclass, replace

from hfplug.engine.layout import FIRST, SECOND, SPECIAL
from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec.document import Json, components
from hfplug.spec.pipeline import PostProcessor


@dataclass(frozen=True, slots=True)
class SpecialToken:
    id: int
    token: str
    type_id: int


@dataclass(frozen=True, slots=True)
class ProcessorTemplate:
    """`slots` holds the roles of `engine.layout` in order, and `specials` those from SPECIAL on."""

    slots: tuple[int, ...]
    specials: tuple[SpecialToken, ...] = ()
    # For FIRST, SECOND and their overflow. Most processors leave overflow with 0 and 1.
    type_ids: tuple[int, ...] = (0, 1, 0, 1)
    # One `add_prefix_space` setting for each step that trims spaces off the offsets.
    trims: tuple[bool, ...] = ()
    # Without any post-processor, only a pair's first windows know which sequence they are.
    marks_sequences: bool = True
    # A step after the template changes no id, but this does not describe its other effects.
    has_later_step: bool = False

    def around_text(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids before and after a single text."""
        ids, at = tuple(special.id for special in self.specials), self.slots.index(FIRST)
        return ids[:at], ids[at:]


def read_post_processor(part: Json | None) -> PostProcessor:
    return PostProcessor(*read_template(part, False, True).around_text(), part)


def read_template(part: Json | None, paired: bool, add_special_tokens: bool) -> ProcessorTemplate:
    steps = components(part)
    adding = [step for step in steps if step.get("type") != "ByteLevel"]
    if len(adding) > 1:
        raise UnsupportedError("a post-processor Sequence that adds special tokens twice")
    sequences = [FIRST, SECOND] if paired else [FIRST]
    template = ProcessorTemplate(tuple(sequences), marks_sequences=part is not None)
    if adding:
        template = _read_step(adding[0], paired, add_special_tokens)
    if sorted(role for role in template.slots if role < SPECIAL) != sequences:
        raise UnsupportedError("a TemplateProcessing that does not hold each text exactly once")
    trims = tuple(step["add_prefix_space"] for step in steps if step.get("trim_offsets"))
    return replace(template, trims=trims, has_later_step=bool(adding) and adding[0] != steps[-1])


def _read_step(step: Json, paired: bool, add_special_tokens: bool) -> ProcessorTemplate:
    pieces: list[int | SpecialToken] = []
    type_ids = [0, 1, 0, 1]
    if (kind := step.get("type")) == "TemplateProcessing":
        for piece in step["pair" if paired else "single"]:
            if sequence := piece.get("Sequence"):
                role = FIRST if sequence["id"] == "A" else SECOND
                pieces.append(role)
                type_ids[role] = sequence["type_id"]
            else:
                pieces += _special_tokens(step["special_tokens"], piece["SpecialToken"])
    elif kind in ("BertProcessing", "RobertaProcessing"):
        cls, sep = (SpecialToken(step[name][1], step[name][0], 0) for name in ("cls", "sep"))
        pieces = [cls, FIRST, sep]
        if kind == "RobertaProcessing":
            type_ids = [0, 0, 0, 0 if add_special_tokens else 1]
            pieces += [sep, SECOND, sep] if paired else []
        elif paired:
            pieces += [SECOND, replace(sep, type_id=1)]
    else:
        raise UnsupportedError(f"the post-processor {kind or 'with no type'}")

    slots: list[int] = []
    specials: list[SpecialToken] = []
    for piece in pieces:
        if isinstance(piece, int):
            slots.append(piece)
        elif add_special_tokens:
            if not 0 <= piece.id < 2**31:
                raise TokenizerFileError(
                    f"the post-processor gives {piece.token!r} the id {piece.id}, "
                    "and ids must be from 0 to 2**31 - 1"
                )
            slots.append(SPECIAL + len(specials))
            specials.append(piece)
    return ProcessorTemplate(tuple(slots), tuple(specials), tuple(type_ids))


def _special_tokens(defined: Json, piece: Json) -> list[SpecialToken]:
    if (name := piece["id"]) not in defined:
        raise TokenizerFileError(
            f"the post-processor's template names the token {name!r}, "
            "which is not among its special_tokens"
        )
    tokens = iter(defined[name]["tokens"])  # a file may list fewer of these than ids
    return [SpecialToken(id, next(tokens, name), piece["type_id"]) for id in defined[name]["ids"]]
