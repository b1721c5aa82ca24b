"""The tree of a regular expression."""

from dataclasses import dataclass

from hfplug.tables.charsets import CharSet


@dataclass(frozen=True)
class Look:
    """The neighbour on one side is in `chars` or, if `at_edge`, the text ends there."""

    behind: bool
    chars: CharSet
    at_edge: bool

    def __invert__(self) -> "Look":
        return Look(self.behind, ~self.chars, not self.at_edge)


@dataclass(frozen=True)
class Sequence:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """The first option that leads to a match wins."""

    options: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    greedy: bool = True


@dataclass(frozen=True)
class LookAhead:
    """At more than one character."""

    item: "Node"
    negated: bool


Node = CharSet | Look | LookAhead | Sequence | Choice | Repeat


def may_be_empty(node: Node) -> bool:
    match node:
        case CharSet():
            return False
        case Sequence(items):
            return all(map(may_be_empty, items))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Repeat(item, least):
            return least == 0 or may_be_empty(item)
    return True
