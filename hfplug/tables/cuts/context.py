"""What the steps before a Split do to the text that it sees, by classes of characters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hfplug.engine.steps.split import MATCH
from hfplug.spec import pipeline as spec
from hfplug.tables.charsets import Array, CharSet
from hfplug.tables.cuts.patterns import study
from hfplug.tables.cuts.seams import CHARS, UNKNOWN, PairTable, Seams, members, refine
from hfplug.tables.regex.automaton import compile_pattern
from hfplug.tables.steps import added_token_patterns
from hfplug.tables.unicode import charset

SPACE = ord(" ")
OPAQUE = -1  # a character that may become any text, or none
# These change a character in one way wherever it stands, or add text only at the start of a piece,
# after the added tokens have been found.
FOLLOWED_STEPS = (
    spec.AddedTokens,
    spec.MapChars,
    spec.ReplaceChar,
    spec.UnicodeForm,
    spec.EnsurePrefix,
    spec.Split,
)


@dataclass(frozen=True)
class TokenShape:
    """Any added token that starts with some class: the classes at its later places."""

    opener: int
    seconds: frozenset[int]
    middles: frozenset[int]  # after which it may go on
    laters: frozenset[int]  # from the third place on


@dataclass(frozen=True)
class Context:
    """All but `classes` goes by class."""

    classes: Array  # of each character
    space: int  # the class of that character alone
    kinds: list[int]  # the pattern's own class, or OPAQUE
    combines: list[bool]
    ends_before: list[bool]  # whether the piece that the Split is given may end before it
    ends_after: list[bool]
    before_split: list[list[int]]  # the verdict of each pair there, where no token holds it
    after_steps: list[list[int]]  # and after all the steps
    tokens: list[TokenShape]


def context_of(steps: Sequence[spec.Step], seams: Sequence[Seams], final: PairTable) -> Context:
    """`steps` end in the Split, and `seams` are those before each."""
    *earlier, split = steps
    assert isinstance(split, spec.Split)
    seen = [np.where(each.alone, each.first, UNKNOWN) for each in seams]
    before, after = np.zeros((2, UNKNOWN + 1), bool)
    patterns: list[tuple[Array, list[str]]] = []
    for step, chars in zip(earlier, seen, strict=False):
        if isinstance(step, spec.AddedTokens):
            texts = added_token_patterns(step)
            patterns.append((chars, texts))
            before |= _edge([text[0] for text in texts], any(t.lstrip for t in step.tokens))[chars]
            after |= _edge([text[-1] for text in texts], any(t.rstrip for t in step.tokens))[chars]
        elif isinstance(step, spec.Split):  # each of its pieces ends at a match
            pattern = study(compile_pattern(step.pattern))
            matching = pattern.may_be[MATCH][pattern.classes[chars]]
            before, after = before | matching, after | matching

    kinds = study(compile_pattern(split.pattern)).classes[seen[-1]]
    kinds[seen[-1] == UNKNOWN] = OPAQUE
    combines, gate = seams[-1].combines, seams[-1].table
    classes = (kinds - OPAQUE) * 16 + (CHARS == SPACE) * 8 + combines * 4 + before * 2 + after
    for sides in (gate.left, gate.right, final.left, final.right):
        classes = refine(classes, sides)[0]
    examples = np.zeros(classes.max() + 1, int)
    examples[classes] = np.arange(len(classes))
    return Context(
        classes,
        int(classes[SPACE]),
        kinds[examples].tolist(),
        combines[examples].tolist(),
        before[examples].tolist(),
        after[examples].tolist(),
        gate.among(examples).tolist(),
        final.among(examples).tolist(),
        [shape for chars, texts in patterns for shape in _shapes(texts, chars, classes)],
    )


def _edge(chars: list[str], strips: bool) -> Array:
    return members(CharSet.of(chars) | charset("hf:space") if strips else CharSet.of(chars))


def _shapes(texts: list[str], seen: Array, classes: Array) -> list[TokenShape]:
    used = np.flatnonzero(members(CharSet.of("".join(texts)))[seen] & (seen != UNKNOWN))
    of_char: dict[str, set[int]] = {}
    for char, number in zip(seen[used].tolist(), classes[used].tolist(), strict=True):
        of_char.setdefault(chr(char), set()).add(number)

    def at(group: list[str], places: slice) -> frozenset[int]:
        chars = set("".join(text[places] for text in group))
        return frozenset(number for char in chars for number in of_char.get(char, ()))

    # A token whose first character is opaque is in the group of no class.
    groups: dict[int, list[str]] = {}
    for text in texts:
        for opener in of_char.get(text[0], [OPAQUE]) if len(text) > 1 else ():
            groups.setdefault(opener, []).append(text)
    return [
        TokenShape(
            opener, at(group, slice(1, 2)), at(group, slice(1, -1)), at(group, slice(2, None))
        )
        for opener, group in groups.items()
    ]
