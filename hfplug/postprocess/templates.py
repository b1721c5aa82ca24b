"""What a post-processor does to one text or a pair, read from its JSON."""

from dataclasses import dataclass, replace
from typing import Any

from hfplug.engine.layout import FIRST, SECOND, SPECIAL
from hfplug.errors import UnsupportedError


@dataclass(frozen=True, slots=True)
class Special:
    id: int
    token: str
    type_id: int


@dataclass(frozen=True, slots=True)
class Template:
    """`slots` holds the roles of `engine.layout` in order, and `specials` those from SPECIAL on."""

    slots: tuple[int, ...]
    specials: tuple[Special, ...] = ()
    # For FIRST, SECOND and their overflow. Most processors leave overflow with 0 and 1.
    type_ids: tuple[int, ...] = (0, 1, 0, 1)
    # One `add_prefix_space` setting for each step that trims spaces off the offsets.
    trims: tuple[bool, ...] = ()
    # Without any post-processor, only a pair's first windows know which sequence they are.
    marks_sequences: bool = True


def read_template(processor: Any, paired: bool, add_special_tokens: bool) -> Template:
    """`processor` is the "post_processor" value of a tokenizer.json."""
    sides = (FIRST, SECOND) if paired else (FIRST,)
    template = Template(sides, marks_sequences=processor is not None)
    trims = []
    framed = False
    for step in _steps(processor):
        if framed:
            raise UnsupportedError(f"a {step['type']} post-processor after a template")
        if step.get("trim_offsets"):
            trims.append(step["add_prefix_space"])
        if step["type"] != "ByteLevel":
            template = _framing(step, paired, add_special_tokens)
            framed = True
    if sorted(role for role in template.slots if role < SPECIAL) != list(sides):
        raise UnsupportedError("a template that repeats or omits a sequence")
    return replace(template, trims=tuple(trims))


def _steps(processor: Any) -> list[Any]:
    if processor is None:
        return []
    if processor["type"] == "Sequence":
        return [step for inner in processor["processors"] for step in _steps(inner)]
    return [processor]


def _framing(step: Any, paired: bool, add_special_tokens: bool) -> Template:
    pieces: list[int | Special] = []
    type_ids = [0, 1, 0, 1]
    if step["type"] == "TemplateProcessing":
        for piece in step["pair" if paired else "single"]:
            if sequence := piece.get("Sequence"):
                side = FIRST if sequence["id"] == "A" else SECOND
                pieces.append(side)
                type_ids[side] = sequence["type_id"]
            else:
                name, type_id = piece["SpecialToken"]["id"], piece["SpecialToken"]["type_id"]
                entry = step["special_tokens"][name]
                tokens = zip(entry["ids"], entry["tokens"], strict=True)
                pieces += [Special(id_, token, type_id) for id_, token in tokens]
    elif step["type"] in ("BertProcessing", "RobertaProcessing"):
        cls, sep = (Special(step[name][1], step[name][0], 0) for name in ("cls", "sep"))
        pieces = [cls, FIRST, sep]
        if step["type"] == "RobertaProcessing":
            type_ids = [0, 0, 0, 0 if add_special_tokens else 1]
            pieces += [sep, SECOND, sep] if paired else []
        elif paired:
            pieces += [SECOND, replace(sep, type_id=1)]
    else:
        raise UnsupportedError(f"the {step['type']} post-processor")

    slots: list[int] = []
    specials: list[Special] = []
    for piece in pieces:
        if isinstance(piece, int):
            slots.append(piece)
        elif add_special_tokens:
            slots.append(SPECIAL + len(specials))
            specials.append(piece)
    return Template(tuple(slots), tuple(specials), tuple(type_ids))
