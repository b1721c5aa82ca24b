"""The programs of one template, by the shape of the chats that they were traced on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from hfplug.chat.compiler.program import Fields, Program
from hfplug.chat.options import Chat
from hfplug.chat.plain import PlainChats

MOST_BYTES = 16 << 20  # then the cache starts over
MOST_PROGRAMS_PER_SHAPE = 32
MOST_FAILURES_PER_SHAPE = 3  # in one batch

# A trace costs about as much as five chats in Jinja. Chats earn the credit for it, so that little
# time is lost on data whose shapes never repeat.
MOST_CREDIT = 128.0
CREDIT_PER_CHAT = 1 / 50
CREDIT_PER_REPLAY = 1 / 5
MESSAGES_PER_WAITING_CHAT = 32  # a longer shape is dear to trace, and seldom comes again


class ProgramCache:
    """Threads may share it: a race can only trace a shape twice, or miscount the credit."""

    def __init__(self) -> None:
        self._programs: dict[Hashable, list[Program]] = {}
        self._credit = MOST_CREDIT
        self.size = 0

    def run(
        self,
        chats: Mapping[int, Chat],
        keys: list[str],
        compile_row: Callable[[int], Program | None],
    ) -> dict[int, tuple[Any, ...]]:
        """The results of the rows that a program covers. `keys` tell the rows' variables apart."""
        results: dict[int, tuple[Any, ...]] = {}

        def replay(program: Program, rows: list[int]) -> list[int]:
            passed, found = program.run(len(rows), _fields(chats, rows))
            results.update(zip([rows[place] for place in passed], found, strict=True))
            self._earn(CREDIT_PER_REPLAY * len(passed))
            return [row for row in rows if row not in results]

        self._earn(CREDIT_PER_CHAT * len(chats))
        for shape, rows in sorted(_shapes(chats, keys).items(), key=lambda item: -len(item[1])):
            for program in self._programs.get(shape, ()):
                rows = rows and replay(program, rows)
            failures = 0
            while rows and failures < MOST_FAILURES_PER_SHAPE and self._may_trace(shape, rows):
                self._credit -= 1
                if compiled := compile_row(rows[0]):
                    self._keep(shape, compiled)
                    rows = replay(compiled, rows)
                else:
                    failures, rows = failures + 1, rows[1:]
        return results

    def _earn(self, credit: float) -> None:
        self._credit = min(self._credit + credit, MOST_CREDIT)

    def _may_trace(self, shape: tuple[Any, ...], rows: list[int]) -> bool:
        if len(shape) > MESSAGES_PER_WAITING_CHAT * len(rows):
            return False
        return self._credit >= 1 and len(self._programs.get(shape, ())) < MOST_PROGRAMS_PER_SHAPE

    def _keep(self, shape: tuple[Any, ...], program: Program) -> None:
        size = program.size + len(repr(shape))
        if self.size + size > MOST_BYTES:
            self._programs, self.size = {}, 0
        if size <= MOST_BYTES:
            self._programs.setdefault(shape, []).append(program)
            self.size += size


def _shapes(chats: Mapping[int, Chat], keys: list[str]) -> dict[tuple[Any, ...], list[int]]:
    """The rows of each shape. Plain chats all have the same variables."""
    groups = chats.rows_by_roles() if isinstance(chats, PlainChats) else ([row] for row in chats)
    shapes: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for rows in groups:
        shapes[keys[rows[0]], *[(message["role"], *message) for message in chats[rows[0]]]] += rows
    return shapes


def _fields(chats: Mapping[int, Chat], rows: list[int]) -> Fields:
    if isinstance(chats, PlainChats):
        contents = chats.contents(rows)
        return lambda turn, key: contents[turn]
    chosen = [chats[row] for row in rows]
    return lambda turn, key: [chat[turn][key] for chat in chosen]
