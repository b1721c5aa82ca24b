"""A straight run of steps and guards, which is replayed on whole columns of chats."""

from collections.abc import Callable
from itertools import compress, islice, repeat
from typing import Any, NamedTuple

ROW = 0  # the register that holds each chat's place
NO_GUARD = object()
_FAILED = object()
_BYTES_PER_ARGUMENT = 150  # roughly, with its share of a step

Function = Callable[..., Any]
Fields = Callable[[int, str], list[Any]]  # for a turn and a key of its message, each chat's value


class Step(NamedTuple):
    target: int
    function: Function
    arguments: tuple[int, ...]
    is_packed: bool  # the function takes its arguments as one tuple
    expected: Any  # a row with another result leaves the program


class Program:
    """It never changes, and holds nothing of the chat that it was traced on but its structure."""

    def __init__(
        self,
        inputs: dict[int, tuple[int, str]],
        steps: list[Step],
        constants: dict[int, Any],
        results: list[int],
    ) -> None:
        """`inputs` and `constants` fill registers before the first step."""
        self._inputs = inputs
        self._constants = {register: repeat(value) for register, value in constants.items()}
        self._results = results
        # Each step with the registers that die at it, or a long chat would keep all its prefixes.
        self._steps: list[tuple[Step, set[int]]] = []
        live = {ROW, *results, *constants}
        for step in reversed(steps):
            self._steps.append((step, {step.target, *step.arguments} - live))
            live.update(step.arguments)
        self._steps.reverse()
        self.size = _BYTES_PER_ARGUMENT * sum(1 + len(step.arguments) for step in steps)
        self.size += _BYTES_PER_ARGUMENT * len(inputs)
        self.size += sum(len(repr(value)) for value in constants.values())

    def run(self, count: int, fields: Fields) -> tuple[list[int], list[tuple[Any, ...]]]:
        """The places of the chats that pass every guard, and the results for each."""
        rows = list(range(count))
        columns: dict[int, Any] = {register: fields(*at) for register, at in self._inputs.items()}
        columns |= {ROW: rows, **self._constants}
        for (target, function, arguments, is_packed, expected), dead in self._steps:
            inputs = [columns[register] for register in arguments]
            if is_packed:
                inputs = [zip(*inputs, strict=False)]
            passed = None
            try:
                values = columns[target] = list(map(function, *inputs))
            except Exception:  # Jinja will raise it again, for the rows at fault
                given = zip(*(columns[register] for register in arguments), strict=False)
                values = columns[target] = [_attempt(function, row, is_packed) for row in given]
                passed = [value is not _FAILED for value in values]
            if expected is not NO_GUARD and values.count(expected) < len(rows):
                passed = [value == expected for value in values]
            for register in dead:
                del columns[register]
            if passed is not None:
                if not (rows := list(compress(rows, passed))):
                    return [], []
                for register in columns.keys() - self._constants.keys():
                    columns[register] = list(compress(columns[register], passed))
        results = zip(*(columns[register] for register in self._results), strict=False)
        return rows, list(islice(results, len(rows)))


def _attempt(function: Function, arguments: tuple[Any, ...], is_packed: bool) -> Any:
    try:
        return function(arguments) if is_packed else function(*arguments)
    except Exception:
        return _FAILED
