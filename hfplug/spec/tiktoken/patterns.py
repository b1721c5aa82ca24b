r"""Rewrite a pattern of tiktoken's regex engine in Oniguruma's dialect, with the same meaning.

The two read much alike, but not `$`, `{1,3}+`, `\w` or caseless letters. A set of characters is
kept as it is written only if both are known to agree on it. For any other, tiktoken is asked.
"""

import re
from functools import cache
from typing import Any, NoReturn

import numpy as np

from hfplug.errors import UnsupportedError

_ESCAPE = r"\\[pPxuU]\{[^}]*\}|\\[pP].|\\x..|\\u.{4}|\\U.{8}|\\."
_QUANTIFIER = r"(?:([?*+])|\{(\d+)\}|\{(?!,\})(\d*),(\d*)\})([?+]?)"
_CATEGORY = r"\\[pP]\{(?:L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?)\}|\\[dD]"
_PLAIN = rf"{_CATEGORY}|\\[sStnrf]|\\[!-/:;=?@\[-`{{-~]"
_READ_ALIKE = re.compile(rf"{_PLAIN}|\[\^?(?:{_PLAIN}|\w-\w|[^\[\]\\&~^-])+\]", re.ASCII)
_ASCII_LITERALS = re.compile(r"[ -~]|\[[A-Za-z0-9']+\]")
_OTHER_CASES = {"s": "\u017f", "k": "\u212a"}  # the long s and the Kelvin sign
_NEW_IN_UNICODE_16, _NEW_IN_UNICODE_17 = "\u1c89", "\ua7ce"  # Oniguruma knows the first


def translate(pattern: str) -> str:
    return _Translator(pattern).translate()


class _Translator:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0

    def translate(self) -> str:
        flags = self.take(r"\(\?([isu]+)\)")
        result = self.choice(flags[1] if flags else "")
        if self.at < len(self.pattern):
            self.refuse()
        return result

    def take(self, token: str) -> re.Match[str] | None:
        if found := re.compile(token, re.DOTALL).match(self.pattern, self.at):
            self.at = found.end()
        return found

    def refuse(self) -> NoReturn:
        raise UnsupportedError(
            f"hfplug cannot translate offset {self.at} of the pattern {self.pattern!r}. "
            "Use tiktoken itself for this encoding."
        )

    def choice(self, flags: str) -> str:
        parts = []
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.take(r"\|"):
                parts.append("|")
            elif anchor := self.take(r"[$^]|\\[AzbB](?!\{)"):
                parts.append(_anchor(anchor[0]))
            elif self.take(r"\("):
                parts.append(self.repeated(self.group(flags), is_set=False))
            else:
                parts.append(self.repeated(_character_set(self.one_character(), flags), True))
        return "".join(parts)

    def group(self, flags: str) -> str:
        opening = self.take(r"(\?(?:<?[=!]|>))|\?([isu]*):|\?P?<\w+>|(?![?*])") or self.refuse()
        inside = self.choice(flags + (opening[2] or ""))
        if not self.take(r"\)"):
            self.refuse()
        return f"({opening[1] or '?:'}{inside})"

    def one_character(self) -> str:
        """The part of the pattern that matches the next character."""
        start = self.at
        if not self.take(r"\[\^?\]?"):
            return (self.take(rf"(?!\\[\d<>bBGKRZgk])(?:{_ESCAPE}|[^?*+{{])") or self.refuse())[0]
        depth = 1
        while depth:
            item = (self.take(rf"\[\^?\]?|{_ESCAPE}|.") or self.refuse())[0]
            depth += item.startswith("[") - (item == "]")
        return self.pattern[start : self.at]

    def repeated(self, atom: str, is_set: bool) -> str:
        if not (found := self.take(_QUANTIFIER)):
            return atom
        sign, exact, least, most, mode = found.groups()
        counts = sign or (f"{{{exact}}}" if exact else f"{{{least or 0},{most}}}")
        if mode != "+" or (sign and is_set):
            return atom + counts + ("" if exact else mode)
        if not is_set:
            return f"(?>{atom}{counts})"
        if exact:
            return atom + counts
        # A possessive interval takes the most that it may, or else all that there are.
        full = f"{atom}{{{most}}}|" if most else ""
        return f"(?:{full}{atom}{counts}(?!{atom}))"


def _anchor(sign: str) -> str:
    if sign not in (r"\b", r"\B"):
        return {"^": r"\A", "$": r"\z"}.get(sign, sign)
    word = _character_set(r"\w", "")
    after_word, after_other = ("!", "=") if sign == r"\b" else ("=", "!")
    return f"(?:(?<={word})(?{after_word}{word})|(?<!{word})(?{after_other}{word}))"


def _character_set(atom: str, flags: str) -> str:
    if atom == ".":
        return r"[\s\S]" if "s" in flags else r"[^\n]"
    if "i" in flags and _ASCII_LITERALS.fullmatch(atom):
        chars = (atom[1:-1] or atom).lower()
        return _bracket(chars + chars.upper() + "".join(_OTHER_CASES.get(c, "") for c in chars))
    if "i" not in flags and len(atom) == 1:
        return _literal(atom)
    if "i" not in flags and _READ_ALIKE.fullmatch(atom) and _has_the_same_unicode():
        return atom
    return _ask_tiktoken(f"(?i:{atom})" if "i" in flags else atom)


@cache
def _has_the_same_unicode() -> bool:
    return _matches(r"\p{L}", _NEW_IN_UNICODE_16 + _NEW_IN_UNICODE_17) == _NEW_IN_UNICODE_16


@cache
def _ask_tiktoken(atom: str) -> str:
    everything = np.r_[:0xD800, 0xE000:0x110000].astype("<u4").tobytes().decode("utf-32-le")
    return _bracket(_matches(atom, everything))


def _matches(pattern: str, text: str) -> str:
    from tiktoken import Encoding

    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding: Any = Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return bytes(encoding.encode_ordinary(text)).decode()


def _bracket(chars: str) -> str:
    codes = np.unique(np.frombuffer(chars.encode("utf-32-le"), "<u4"))
    if not len(codes):
        return r"[^\s\S]"
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    ends = (dict.fromkeys((chr(run[0]), chr(run[-1]))) for run in runs)
    return "[" + "".join("-".join(map(_literal, pair)) for pair in ends) + "]"


def _literal(char: str) -> str:
    return char if char.isalnum() or char in " '" or char > "\uffff" else rf"\x{{{ord(char):X}}}"
