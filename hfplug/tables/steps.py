"""The engine's table for each step."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine import tables
from hfplug.engine.lookup.perfect_map import build_perfect_map
from hfplug.engine.pipeline import load_step
from hfplug.engine.steps import added_tokens, graphemes
from hfplug.engine.steps.edits import ITSELF
from hfplug.engine.steps.pieces import Pieces
from hfplug.engine.steps.split import GAP, MATCH, NOTHING
from hfplug.engine.steps.unicode_form import CHANGES, COMBINES
from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec import pipeline as spec
from hfplug.spec.byte_tokens import BYTE_ALPHABET
from hfplug.tables.charsets import CharSet, code_points, sparse_table, sum_table
from hfplug.tables.regex.automaton import compile_pattern
from hfplug.tables.unicode import charset, mapping
from hfplug.tables.words import Words

SPACE = ord(" ")
HANGUL_SYLLABLES = CharSet.between(0xAC00, 0xD7A3)


def build_step(step: spec.Step) -> tables.StepTable:
    match step:
        case spec.AddedTokens():
            return _added_tokens(step)
        case spec.MapChars("byte_level"):
            return tables.ToBytesTable(to_vec(code_points(BYTE_ALPHABET)))
        case spec.MapChars():
            return _named_map(step.name)
        case spec.ReplaceChar(char, content):
            return _char_map({char: content})
        case spec.Replace(pattern, content):
            automaton = compile_pattern(pattern)
            if automaton.matched[automaton.starts].any():
                raise UnsupportedError(f"a Replace whose pattern {pattern!r} may match no text")
            return tables.ReplaceTable(automaton.table(), to_vec(code_points(content)))
        case spec.UnicodeForm(compatible, composes):
            return _unicode_form(compatible, composes)
        case spec.Precompiled(charsmap):
            return _precompiled(charsmap)
        case spec.Strip(left, right):
            return tables.StripTable(sum_table([(charset("hf:space"), 1)]), left, right)
        case spec.Prepend(content):
            return tables.PrependTable(to_vec(code_points(content)))
        case spec.EnsurePrefix(char, first_only):
            return tables.EnsurePrefixTable(ord(char), first_only)
        case spec.Split():
            return _split(step)


def _split(step: spec.Split) -> tables.SplitTable:
    delimiter, other = (GAP, MATCH) if step.invert else (MATCH, GAP)
    joins = {
        "MergedWithPrevious": [(other, delimiter)],
        "MergedWithNext": [(delimiter, other)],
        "Contiguous": [(MATCH, MATCH)],
    }
    return tables.SplitTable(
        compile_pattern(step.pattern).table(),
        joins=sum(1 << 2 * first + second for first, second in joins.get(step.behavior, [])),
        dropped=delimiter if step.behavior == "Removed" else NOTHING,
    )


def added_token_patterns(step: spec.AddedTokens) -> list[str]:
    """What each token looks like in the text that the step sees."""
    normalizers = [load_step(build_step(normalizer)) for normalizer in step.normalizers]
    pieces = Pieces()
    patterns = []
    for token in step.tokens:
        content = token.content.encode()
        pieces.load(content + bytes(4), 0, len(content), False)
        for normalizer in normalizers:
            normalizer.apply(pieces)
        patterns.append(pieces.text.string(0, pieces.text.size()))
    if not all(patterns) or len(set(patterns)) < len(patterns):
        raise UnsupportedError("added tokens that normalize to nothing, or to the same text")
    return patterns


def _added_tokens(step: spec.AddedTokens) -> tables.AddedTokensTable:
    patterns = added_token_patterns(step)
    flags = [
        token.single_word * added_tokens.SINGLE_WORD
        | token.lstrip * added_tokens.LSTRIP
        | token.rstrip * added_tokens.RSTRIP
        | token.ignored * added_tokens.IGNORED
        for token in step.tokens
    ]
    kinds = [
        (charset("hf:space"), added_tokens.SPACE),
        (charset("hf:word"), added_tokens.WORD),
        (CharSet.of(pattern[0] for pattern in patterns), added_tokens.OPENER),
    ]
    trie = Words.of(patterns, range(len(patterns))).trie()
    ids = to_vec([token.id for token in step.tokens])
    return tables.AddedTokensTable(trie, ids, to_vec(flags), sum_table(kinds))


def _pooled(replacements: Iterable[Sequence[int]]) -> tuple[list[int], list[int]]:
    """Each replacement's place in a pool, and the pool."""
    places, pool = [], [0]
    for replacement in replacements:
        places.append(len(pool))
        pool += [len(replacement), *replacement]
    return places, pool


def _char_map(replacements: Mapping[str, str]) -> tables.MapCharsTable:
    places, pool = _pooled(list(map(ord, text)) for text in replacements.values())
    return tables.MapCharsTable(
        sparse_table(dict(zip(replacements, places, strict=True)), 0), to_vec(pool)
    )


def _set_map(replacements: Mapping[CharSet, Sequence[int]]) -> tables.MapCharsTable:
    places, pool = _pooled(replacements.values())
    return tables.MapCharsTable(
        sum_table(list(zip(replacements, places, strict=True))), to_vec(pool)
    )


@cache
def _named_map(name: str) -> tables.MapCharsTable:
    match name:
        case "bert_clean":
            control = charset("bert:control")
            return _set_map({control: [], charset("hf:space") & ~control: [SPACE]})
        case "bert_chinese":
            return _set_map({charset("bert:chinese"): [SPACE, ITSELF, SPACE]})
        case "bert_accents":
            return _set_map({charset("bert:mark"): []})
        case "strip_accents":
            return _set_map({charset("hf:mark"): []})
    return _char_map(mapping(name))


@cache
def _unicode_form(compatible: bool, composes: bool) -> tables.UnicodeFormTable:
    decompositions = mapping("nfkd" if compatible else "nfd")
    compositions = mapping("compositions") if composes else {}
    combining = mapping("combining")
    combining_chars = {*combining, *(pair[1] for pair in compositions)}
    unchanged = {
        char for char in compositions.values() if decompositions[char] == mapping("nfd")[char]
    }
    traits = {char: combining.get(char, 0) | COMBINES for char in combining_chars}
    for char, parts in decompositions.items():
        traits[char] = COMBINES * (parts[0] in combining_chars) | CHANGES * (char not in unchanged)
    pairs = code_points("".join(compositions))
    composites = code_points("".join(compositions.values()))
    return tables.UnicodeFormTable(
        _char_map(decompositions),
        sparse_table(traits, 0),
        composes,
        build_perfect_map(to_vec(pairs[::2]), to_vec(pairs[1::2]), to_vec(composites)),
    )


def _precompiled(charsmap: bytes) -> tables.PrecompiledTable:
    size = int.from_bytes(charsmap[:4], "little") // 4
    if not 0 < size < len(charsmap) // 4:
        raise TokenizerFileError("its Precompiled normalizer has a damaged precompiled_charsmap")
    units = to_vec(np.frombuffer(charsmap, "<u4", size, offset=4), np.uint32)
    replacements = to_vec(np.frombuffer(charsmap, np.uint8, offset=4 + 4 * size), np.uint8)
    return tables.PrecompiledTable(units, replacements, _grapheme_kinds())


@cache
def _grapheme_kinds() -> tables.CharRuns:
    flags = {
        "joining": graphemes.JOINING,
        "prepend": graphemes.PREPEND,
        "control": graphemes.CONTROL,
        "pictograph": graphemes.PICTOGRAPH,
        "pictograph_extend": graphemes.PICTOGRAPH_EXTEND,
        "consonant": graphemes.CONSONANT,
        "linker": graphemes.LINKER,
        "conjunct_extend": graphemes.CONJUNCT_EXTEND,
        "jamo_lead": graphemes.JAMO_LEAD,
        "jamo_vowel": graphemes.JAMO_VOWEL,
        "jamo_trail": graphemes.JAMO_TRAIL,
    }
    kinds = [(charset(f"grapheme:{name}"), flag) for name, flag in flags.items()]
    return sum_table([*kinds, (HANGUL_SYLLABLES, graphemes.SYLLABLE)])
