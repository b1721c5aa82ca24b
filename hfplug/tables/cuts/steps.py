"""Each step's effect on the seams. A step may give several cases, all of which must be safe."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from hfplug.arrays.vecs import from_vec
from hfplug.engine.pipeline import load_step
from hfplug.engine.steps import graphemes
from hfplug.engine.steps.pieces import SPAN_FIELDS, Pieces
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import GAP, MATCH
from hfplug.engine.steps.unicode_form import COMBINES
from hfplug.engine.tables import PrecompiledTable, SplitTable, StepTable, UnicodeFormTable
from hfplug.spec import pipeline as spec
from hfplug.tables.charsets import Array, CharSet, look_up
from hfplug.tables.cuts.patterns import replace_rule, split_rule, study
from hfplug.tables.cuts.seams import CHARS, INSIDE, UNKNOWN, UNSAFE, PairTable, Seams, members
from hfplug.tables.regex.automaton import compile_pattern
from hfplug.tables.steps import added_token_patterns
from hfplug.tables.unicode import charset

ASCII = 0x80
IS_UNKNOWN = CHARS == UNKNOWN


def minds_the_start(step: spec.Step) -> bool:
    """Whether a step treats the text after a cut otherwise than a new text."""
    return isinstance(step, spec.Prepend) or (isinstance(step, spec.Strip) and step.left)


def pass_through(
    seams: Seams, step: spec.Step, table: StepTable, start_matters: bool
) -> list[Seams]:
    """`start_matters` tells whether a later step minds the start."""
    match step:
        case spec.AddedTokens():
            seams = _added_tokens(seams, step, start_matters)
        case spec.MapChars() | spec.ReplaceChar():
            seams = seams.rewrite(*_each_char(table))
        case spec.Replace():
            return _replace(seams, step)
        case spec.UnicodeForm() if isinstance(table, UnicodeFormTable):
            combining_chars = (look_up(table.traits, CHARS) & COMBINES != 0) | IS_UNKNOWN
            seams = _in_clusters(seams, table, combining_chars, fusing=step.composes)
        case spec.Precompiled() if isinstance(table, PrecompiledTable):
            seams = _precompiled(seams, table)
        case spec.Strip():
            seams = seams.forbid(members(charset("hf:space")), True)
        case spec.Prepend():
            seams = seams.forbid(IS_UNKNOWN, True)
        case spec.EnsurePrefix(char, first_only=False):
            seams = seams.forbid(True, ord(char) != CHARS)
        case spec.EnsurePrefix():
            # Even BETWEEN pieces: with nothing left before it, a piece may have the origin 0.
            gone = PairTable.forbidding(IS_UNKNOWN[seams.last], True)
            table_ = seams.table.combine(gone, lambda old, new: old * (new != UNSAFE))
            seams = replace(seams, table=table_)
        case spec.Split(pattern) if isinstance(table, SplitTable):
            seams = seams.judge(split_rule(study(compile_pattern(pattern)), table))
        case _:
            seams = seams.forbid(True, True)
    return [seams]


def _each_char(table: StepTable) -> tuple[Array, Array, Array]:
    """Run a step on each character alone: its last and first result, and whether there is one."""
    pieces = Pieces()
    pieces.load_each(UNKNOWN)
    load_step(table).apply(pieces)
    chars = np.append(np.minimum(from_vec(pieces.text.chars.to_vec()), UNKNOWN), UNKNOWN)
    starts, ends, _ = from_vec(pieces.spans.to_vec()).reshape(-1, SPAN_FIELDS).T
    last, first = (np.where(starts < ends, chars[at], UNKNOWN) for at in (ends - 1, starts))
    return np.append(last, UNKNOWN), np.append(first, UNKNOWN), np.append(ends - starts == 1, False)


def _in_clusters(seams: Seams, table: StepTable, combining_chars: Array, fusing: bool) -> Seams:
    """A step that works on a character together with those that combine with it."""
    last, first, alone = _each_char(table)
    seams = seams.forbid(True, combining_chars)
    if fusing:  # what follows the right character may change it; the cutter looks out for that
        known = np.where(seams.alone, seams.first, UNKNOWN)
        seams = replace(seams, first=known, combines=seams.combines | combining_chars[seams.first])
    else:  # marks that follow may only change places with its own
        last = np.where(combining_chars[last], UNKNOWN, last)
    return seams.rewrite(
        np.where(combining_chars, UNKNOWN, last), np.where(combining_chars, UNKNOWN, first), alone
    )


def _precompiled(seams: Seams, table: PrecompiledTable) -> Seams:
    kinds = look_up(table.kinds, CHARS)

    def of_kind(flags: int) -> Array:
        chosen: Array = (kinds & flags != 0) | IS_UNKNOWN
        return chosen

    # A sign that is prepended to the next character matters only if the map has an entry for it.
    step = Precompiled(table)
    edges = charset("grapheme:prepend").edges
    prepended = (char for run in zip(edges[::2], edges[1::2], strict=True) for char in range(*run))
    if any(map(step.starts_a_key, prepended)):
        return seams.forbid(True, True)
    combining_chars = of_kind(graphemes.JOINING | graphemes.JAMO_VOWEL | graphemes.JAMO_TRAIL)
    seams = seams.forbid(combining_chars, of_kind(graphemes.PICTOGRAPH | graphemes.CONSONANT))
    is_cr, is_lf = members(CharSet.of("\r")), members(CharSet.of("\n"))
    seams = seams.forbid(is_cr, is_lf)
    if not _maps_line_ends_alike(step):
        combining_chars |= is_lf
    return _in_clusters(seams, table, combining_chars, fusing=True)


def _maps_line_ends_alike(step: Precompiled) -> bool:
    pieces = Pieces()
    results = set()
    for line_end in (b"\r", b"\n", b"\r\n"):
        pieces.load(line_end + bytes(4), 0, len(line_end), False)
        step.apply(pieces)
        results.add(pieces.text.string(0, pieces.text.size()))
    return len(results) == 1 or results == {"\r", "\n", "\r\n"}


def _replace(seams: Seams, step: spec.Replace) -> list[Seams]:
    """A character that only some matches hold gives two cases: replaced, and kept."""
    pattern = study(compile_pattern(step.pattern))
    seams = seams.judge(replace_rule(pattern))
    may_stay = pattern.may_be[GAP][pattern.classes] | IS_UNKNOWN
    may_go = pattern.may_be[MATCH][pattern.classes] & ~IS_UNKNOWN

    def cases(content: str) -> list[Array]:
        new = min(ord(content), UNKNOWN) if content else UNKNOWN
        kept, replaced = np.where(may_stay, CHARS, new), np.where(may_go, new, CHARS)
        return [kept] if np.array_equal(kept, replaced) else [kept, replaced]

    ends = product(cases(step.content[-1:]), cases(step.content[:1]))
    return [seams.rewrite(last, first, ~may_go) for last, first in ends]


def _added_tokens(seams: Seams, step: spec.AddedTokens, start_matters: bool) -> Seams:
    patterns = added_token_patterns(step)
    seams = seams.add_tokens(_within(patterns))

    def ends(place: int, flag: str | None = None) -> Array:
        tokens = zip(patterns, step.tokens, strict=True)
        return members(
            CharSet.of(text[place] for text, t in tokens if not flag or getattr(t, flag))
        )

    space, word = members(charset("hf:space")), members(charset("hf:word"))
    if any(token.single_word for token in step.tokens):
        seams = seams.forbid(word, ends(0, "single_word")).forbid(ends(-1, "single_word"), word)
    if any(token.lstrip for token in step.tokens):
        seams = seams.forbid(space, space | ends(0, "lstrip"))
    if any(token.rstrip for token in step.tokens):
        seams = seams.forbid(space | ends(-1, "rstrip"), space)
        seams = seams.forbid(space, start_matters)
    # The text after a token is a new start, which the text after a cut would not be.
    return seams.forbid(ends(-1), True) if start_matters else seams


def _within(patterns: list[str]) -> PairTable:
    """Forbid neighbours within a token. Beyond ASCII, a side's characters share one class."""
    pairs = {pair for pattern in patterns for pair in pairwise(pattern)}
    codes = np.minimum(np.array([[ord(a), ord(b)] for a, b in pairs], int).reshape(-1, 2), UNKNOWN)
    left, right = (np.full(len(CHARS), ASCII + 1) for _ in range(2))
    left[codes[:, 0]] = np.minimum(codes[:, 0], ASCII)
    right[codes[:, 1]] = np.minimum(codes[:, 1], ASCII)
    verdicts = np.full((ASCII + 2, ASCII + 2), INSIDE)
    verdicts[left[codes[:, 0]], right[codes[:, 1]]] = UNSAFE
    return PairTable.of_known(left, right, verdicts)
