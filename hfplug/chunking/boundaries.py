"""Where a text is best cut: after a paragraph, a sentence, a line, a word, or else a character."""

import re
import unicodedata

_CLOSERS = r"""["'”’»)\]」』）】》]*+"""
_SPACED_STOPS = ".!?…؟۔।॥։።။។"  # a space follows these where they end a sentence
_WIDE_STOPS = "。！？．｡"
_WIDE_PAUSES = "、，；：་\u200b"  # all that parts words in scripts that have no spaces
_SPACE = r"[^\S\xa0\u2007\u202f]"  # but for the no-break ones
_NO_TITLE = r"(?<!\b[MD]r\.)(?<!\bMrs\.)"
_FLAG_HALF = "[\U0001f1e6-\U0001f1ff]"
_INSIDE_EMOJI = re.compile(
    "(?<=\u200d)|[\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # joiner, skin tone or tag
    f"|{_FLAG_HALF}(?:{_FLAG_HALF}{{2}}){{0,64}}+(?!{_FLAG_HALF})"  # an odd number of halves follow
)


def _last(pattern: str) -> re.Pattern[str]:
    """Matches through the last `pattern`. The gap to cut at runs from its group to its end."""
    return re.compile(f".*{pattern}", re.DOTALL)


_LINE_BREAK = r"\n(?<=(\n))"  # `re` scans quickly for a literal, but not for one in a group
_PARAGRAPH = _last(rf"{_LINE_BREAK}[ \t\r]*\n")
_SENTENCE = _last(
    f"[{_SPACED_STOPS}{_WIDE_STOPS}]"
    f"(?:(?<=[{_WIDE_STOPS}]){_CLOSERS}(?![{_WIDE_STOPS}])|{_NO_TITLE}{_CLOSERS}(?={_SPACE}))"
    f"({_SPACE}*)"
)
_LINE = _last(_LINE_BREAK)
_WORD = _last(f"({_SPACE}|(?<=[{_WIDE_PAUSES}]))")
_WORD_START = re.compile(rf"(?<=[\s{_WIDE_STOPS}{_WIDE_PAUSES}])\S")
_LOOKAHEAD = 8
_LONG_WORD = 40  # characters


def best_boundary(text: str, start: int, limit: int) -> int:
    """The last boundary of the best kind in the latter half of the way from `start` to `limit`."""
    if limit >= len(text):
        return len(text)
    middle = (start + limit) // 2
    for kind in (_PARAGRAPH, _SENTENCE, _LINE):
        if (cut := _last_cut(kind, text, middle, limit)) > start:
            return cut
    near = max(start, min(middle, limit - _LONG_WORD))
    if (cut := _last_cut(_WORD, text, near, limit)) > start:
        return cut
    return next((at for at in range(limit, near, -1) if not _is_inside_glyph(text, at)), limit)


def word_starts(text: str, start: int, end: int) -> list[int]:
    return [found.start() for found in _WORD_START.finditer(text, start, end)]


def character_starts(text: str, start: int, end: int) -> list[int]:
    return [at for at in range(start, end) if not _is_inside_glyph(text, at)]


def _last_cut(kind: re.Pattern[str], text: str, low: int, limit: int) -> int:
    """After the last gap, or before it if it passes `limit`. 0 means that there is none."""
    stop = limit + _LOOKAHEAD
    while found := kind.match(text, low, stop):
        if found.start(1) <= limit:
            return found.end() if found.end() <= limit else found.start(1)
        stop = found.start(1) - (found.start(1) == stop)
    return 0


def _is_inside_glyph(text: str, at: int) -> bool:
    """Whether a cut here would take an accent from its letter, or part an emoji."""
    return unicodedata.category(text[at])[0] == "M" or bool(_INSIDE_EMOJI.match(text, at))
