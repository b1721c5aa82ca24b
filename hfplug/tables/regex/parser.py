"""Parse the part of Oniguruma's syntax that tokenizers use. Anything else is refused."""

import re
from functools import reduce
from itertools import takewhile
from operator import and_, or_
from string import ascii_letters
from typing import NoReturn

from hfplug.errors import UnsupportedError
from hfplug.tables.charsets import CharSet
from hfplug.tables.regex.nodes import Choice, Look, LookAhead, Node, Repeat, Sequence, may_be_empty
from hfplug.tables.unicode import charset

CONTROL_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "v": "\v", "a": "\a", "e": "\x1b"}
QUANTIFIERS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
NEWLINE = CharSet.of("\n")
MAX_DEPTH = 50
CODE_ESCAPE = r"\\(?:x\{([\dA-Fa-f]{1,5})\}|x([0-7][\dA-Fa-f])|u([\dA-Fa-f]{4}))"

# Without case, s and k also match the long s and the Kelvin sign, and these pairs match ligatures.
OTHER_CASES = {"s": "\u017f", "k": "\u212a"}
LIGATURES = re.compile(r"s[^a-z|]*[st]|f[^a-z|]*[fil]|[sf][^a-z|]*[{+*]", re.IGNORECASE)


def parse(pattern: str) -> Node:
    return _Parser(pattern).parse()


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0
        self.depth = 0
        self.caseless = False
        self.looks_ahead = 0  # how many look-aheads of several characters were read

    def parse(self) -> Node:
        self.caseless = bool(self.take(r"\(\?i\)"))
        node = self.choice()
        if self.at < len(self.pattern):
            self.refuse("an unmatched parenthesis")
        return node

    def refuse(self, what: str) -> NoReturn:
        raise UnsupportedError(f"{what}, at offset {self.at} of the pattern {self.pattern!r}")

    def peek(self, token: str) -> re.Match[str] | None:
        return re.compile(token, re.DOTALL | re.ASCII).match(self.pattern, self.at)

    def take(self, token: str) -> re.Match[str] | None:
        if found := self.peek(token):
            self.at = found.end()
        return found

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.refuse("too deep a nesting")

    def choice(self) -> Node:
        options = [self.sequence()]
        while self.take(r"\|"):
            options.append(self.sequence())
        if len(options) > 1 and all(isinstance(option, CharSet) for option in options):
            return reduce(or_, options)
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def sequence(self) -> Node:
        start = self.at
        items = []
        while self.peek(r"[^|)]"):
            items.append(self.repeated(self.atom()))
        if self.caseless and LIGATURES.search(_literals(self.pattern[start : self.at])):
            self.refuse("caseless letters that also match a ligature")
        # After one failed attempt, Oniguruma takes such a pattern to fail on the whole line.
        asserts = any(map(_is_assertion, takewhile(may_be_empty, items)))
        if asserts and _opens_with_dots(Sequence(tuple(items))):
            self.refuse("an assertion before a leading .* or .+")
        return items[0] if len(items) == 1 else Sequence(tuple(items))

    def repeated(self, node: Node) -> Node:
        while found := self.take(r"([?*+])([?+]?)|\{(\d+)\}|\{(?!,\})(\d*),(\d*)\}(\??)"):
            sign, mode, exact, least, most, lazy = found.groups()
            if may_be_empty(node):
                self.refuse("a repetition of what may be empty")
            if exact:
                node = Repeat(node, int(exact), int(exact))
            elif not sign:
                node = Repeat(node, int(least or 0), int(most) if most else None, not lazy)
                if node.most is not None and node.most < node.least:
                    self.refuse("a reversed interval")
            elif mode == "+":
                node = self.possessive(node, sign)
            else:
                node = Repeat(node, *QUANTIFIERS[sign], greedy=not mode)
        return node

    def possessive(self, node: Node, sign: str) -> Node:
        if not isinstance(node, CharSet):
            self.refuse("a possessive repetition of more than one character")
        no_more = Look(False, ~node, at_edge=True)
        if sign == "?":
            return Choice((node, no_more))
        return Sequence((Repeat(node, *QUANTIFIERS[sign]), no_more))

    def atom(self) -> Node:
        if self.take(r"\("):
            return self.group()
        if self.take(r"\["):
            return self.in_any_case(self.bracket())
        if self.take(r"\."):
            return ~NEWLINE
        if anchor := self.take(r"[$^]|\\[AzbB]"):
            return _anchor(anchor[0])
        if self.peek(r"[?*+{]"):
            self.refuse("a misplaced quantifier")
        return self.named_set(in_bracket=False) or self.in_any_case(CharSet.of(self.literal()))

    def group(self) -> Node:
        opening = self.take(r"\?(?:i?:|<?[=!])")
        if not opening and self.peek(r"[?*]"):
            self.refuse("this kind of group")
        kind = opening[0] if opening else ""
        outer, looked = self.caseless, self.looks_ahead
        self.caseless = outer or kind == "?i:"
        self.descend()
        node = self.choice()
        self.depth -= 1
        self.caseless = outer
        if not self.take(r"\)"):
            self.refuse("an unclosed group")
        if not kind.endswith(("=", "!")):
            return node
        if not isinstance(node, CharSet):
            if "<" in kind:
                self.refuse("a look-behind at more than one character")
            if self.looks_ahead > looked:
                self.refuse("a look-ahead at several characters within another")
            self.looks_ahead += 1
            return LookAhead(node, negated=kind.endswith("!"))
        look = Look("<" in kind, node, at_edge=False)
        return ~look if kind.endswith("!") else look

    def bracket(self) -> CharSet:
        self.descend()
        negated = self.take(r"\^")
        operands = [self.union()]
        while self.take("&&"):
            operands.append(self.union())
        self.take("]")
        self.depth -= 1
        if negated and self.caseless:
            self.refuse("a caseless negated class")
        chars = reduce(and_, operands)
        return ~chars if negated else chars

    def union(self) -> CharSet:
        if self.peek(r"]|&&"):
            self.refuse("an empty class")
        chars = CharSet()
        while not self.peek(r"]|&&"):
            if self.peek(r"\[:"):
                self.refuse("a POSIX class")
            item = self.bracket() if self.take(r"\[") else self.named_set(in_bracket=True)
            chars |= item or self.range()
            if self.peek(r"-(?!])"):
                self.refuse("an ambiguous hyphen")
        return chars

    def range(self) -> CharSet:
        first = last = self.literal()
        if self.take(r"-(?![]\[]|&&)"):
            last = self.literal()
        if last < first:
            self.refuse("a reversed range")
        return CharSet.between(ord(first), ord(last))

    def named_set(self, in_bracket: bool) -> CharSet | None:
        found = self.take(r"\\([sdwSDW])|\\([pP])\{(\^?)([^}]+)\}")
        if not found:
            return None
        if found[1]:
            name, negated = "\\" + found[1].lower(), found[1].isupper()
            name = r"[\w]" if in_bracket and name == r"\w" else name
        else:
            name, negated = (
                re.sub("[ _-]", "", found[4].lower()),
                (found[2] == "P") != bool(found[3]),
            )
        if self.caseless and in_bracket:
            self.refuse("a property in a caseless class")
        try:
            return ~charset(name) if negated else charset(name)
        except KeyError:
            self.refuse(f"the property {found[0]}")

    def literal(self) -> str:
        if found := self.take(CODE_ESCAPE):
            return chr(int(found[1] or found[2] or found[3], 16))
        if found := self.take(r"\\([tnrfvae])"):
            return CONTROL_ESCAPES[found[1]]
        if found := self.take(r"\\([^A-Za-z0-9])|([^\\])"):
            return found[1] or found[2]
        self.refuse("this escape" if self.peek(".") else "an early end")

    def in_any_case(self, chars: CharSet) -> CharSet:
        if not self.caseless:
            return chars
        if chars.edges and chars.edges[-1] > 0x80:
            self.refuse("caseless characters beyond ASCII")
        letters = [letter.lower() for letter in ascii_letters if chars.holds(ord(letter))]
        cases = (letter + letter.upper() + OTHER_CASES.get(letter, "") for letter in letters)
        return chars | CharSet.of("".join(cases))


def _is_assertion(node: Node) -> bool:
    """Whether a node that may be empty may also fail."""
    return not (isinstance(node, Repeat) and node.least == 0)


def _opens_with_dots(node: Node) -> bool:
    match node:
        case Repeat(item, _, most):
            return (item == ~NEWLINE and most is None) or _opens_with_dots(item)
        case Choice(options):
            return any(map(_opens_with_dots, options))
        case Sequence(items) if items:
            rest = Sequence(items[1:])
            return _opens_with_dots(items[0]) or (may_be_empty(items[0]) and _opens_with_dots(rest))
    return False


def _literals(source: str) -> str:
    """The source with each letter written plainly, and an x for any other escape or class."""
    source = re.sub(CODE_ESCAPE + r"|\\.", _unescaped, source)
    return re.sub(r"\[([^]]*)]", lambda found: found[1] if len(set(found[1])) == 1 else "x", source)


def _unescaped(escape: re.Match[str]) -> str:
    char = chr(int(escape[escape.lastindex], 16)) if escape.lastindex else "x"
    return char if char in ascii_letters else "x"


def _anchor(sign: str) -> Node:
    if sign in (r"\A", r"\z"):
        return Look(sign == r"\A", CharSet(), at_edge=True)
    if sign == "$":
        return Look(False, NEWLINE, at_edge=True)
    if sign == "^":  # no line starts after a final newline
        line_follows = Sequence((Look(True, NEWLINE, False), ~Look(False, CharSet(), True)))
        return Choice((_anchor(r"\A"), line_follows))
    before, after = (Look(behind, charset(r"\w"), at_edge=False) for behind in (True, False))
    if sign == r"\b":
        after = ~after
    return Choice((Sequence((before, after)), Sequence((~before, ~after))))
