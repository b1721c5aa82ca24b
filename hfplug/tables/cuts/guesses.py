"""A pattern's search, followed forwards a character at a time.

The matcher learns where a match ends only after it has read on. To follow it without going back,
*guess* at each seam whether a match ends or begins there. A guess holds the state of the match
under way, and the states of the earlier attempts that are still running. Those must not match
again, or the guess was wrong. In each text, exactly one chain of guesses lasts to the end.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hfplug.tables.cuts.patterns import sure_states
from hfplug.tables.regex.automaton import DEAD, Automaton

MOST_GUESSES = 400


class TooLargeError(Exception):
    """The automaton of cuts is not worth its size. Cuts by pairs remain."""


class Guess(NamedTuple):
    start: int  # the state of an attempt that would start here
    match: int  # DEAD outside a match
    failing: frozenset[int]


class Guesses:
    """All the guesses that any text leads to. A set of them is an integer, with a bit for each."""

    def __init__(self, automaton: Automaton) -> None:
        self._after, self._matched = automaton.after.tolist(), automaton.matched.tolist()
        self._starts = automaton.starts.tolist()
        self._sure = {state for state, sure in enumerate(sure_states(automaton)) if sure}
        guesses = [Guess(self._starts[-1], DEAD, frozenset())]
        bits = {guesses[0]: 1}
        self._moves: list[list[list[int]]] = []
        for guess in guesses:  # it grows on the way
            if len(guesses) > MOST_GUESSES:
                raise TooLargeError
            self._moves.append([[0, 0] for _ in self._starts[:-1]])
            for kind, move in enumerate(self._moves[-1]):
                for following, is_safe in self._follow(guess, kind):
                    if following not in bits:
                        bits[following] = 1 << len(guesses)
                        guesses.append(following)
                    move[0] |= bits[following]
                    move[1] |= 0 if is_safe else bits[following]
        self.all = (1 << len(guesses)) - 1
        self.at_end = sum(bit for guess, bit in bits.items() if self._holds_at_end(guess))
        self.step = cache(self._step)

    def _step(self, guesses: int, kind: int) -> tuple[int, int]:
        """The guesses after a character, and those of them that allow no cut before it."""
        reached = unsafe = 0
        for number, moves in enumerate(self._moves):
            if guesses >> number & 1:
                reached |= moves[kind][0]
                unsafe |= moves[kind][1]
        return reached, unsafe

    def _holds_at_end(self, guess: Guess) -> bool:
        ends = guess.match == DEAD or self._matched[guess.match][-1]
        return ends and not any(self._matched[state][-1] for state in guess.failing)

    def _follow(self, guess: Guess, kind: int) -> Iterator[tuple[Guess, bool]]:
        """Each guess after a character of this class, and whether it allows a cut before that."""
        after, matched, start = self._after, self._matched, self._starts[kind]
        failing = frozenset(after[state][kind] for state in guess.failing) - {DEAD}
        if failing & self._sure or any(matched[state][kind] for state in guess.failing):
            return
        if (going_on := after[guess.match][kind]) != DEAD:
            yield Guess(start, going_on, failing), False
        if going_on in self._sure or not (guess.match == DEAD or matched[guess.match][kind]):
            return
        # A cut is safe if the left side matches so when it ends here, and the right side when it
        # starts here. Within a gap between matches, there is still no end of a piece.
        begun = after[guess.start][kind]
        is_safe = self._holds_at_end(guess) and begun == after[self._starts[-1]][kind]
        failing |= {going_on} - {DEAD}
        if begun != DEAD:
            yield Guess(start, begun, failing), is_safe
        if begun not in self._sure:
            yield Guess(start, DEAD, failing | {begun} - {DEAD}), is_safe and guess.match != DEAD
