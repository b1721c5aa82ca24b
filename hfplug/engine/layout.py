"""Where each token of a model's input comes from: truncation, overflow windows and padding.

A row is a fixed number of *runs*, one for each slot of its template and one for padding. A run
has a role and a size. A run of text is `size` tokens from `origin` in one side's bare rows; any
other run repeats one value. Every column of the result is read off the same runs.
"""

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed

# Roles. A window after a side's first has a role of its own, because its type id can differ.
FIRST: Final = 0
SECOND: Final = 1
FIRST_OVERFLOW: Final = 2
SECOND_OVERFLOW: Final = 3
PADDING: Final = 4
SPECIAL: Final = 5  # the template's special token k has the role SPECIAL + k

LONGEST_FIRST: Final = 0
ONLY_FIRST: Final = 1
ONLY_SECOND: Final = 2

UNLIMITED: Final = 1 << 40


class StrideError(ValueError):
    """Windows would never advance. `tokenizers` panics on this."""


class Truncator:
    """How to truncate. `budget` is the room for text, after the special tokens."""

    def __init__(self, budget: i64, strategy: i64, stride: i64, left: bool) -> None:
        self.budget = budget
        self.strategy = strategy
        self.stride = stride
        self.left = left

    def share(self, first: i64, second: i64, paired: bool) -> tuple[i64, i64]:
        """The most tokens that a window of each side may hold."""
        budget = self.budget
        if first + second <= budget:
            return first, second
        if budget == 0:
            return budget, budget
        if self.strategy == LONGEST_FIRST:
            # The shorter side gets at most half, and the first counts as shorter on a tie.
            kept = min(min(first, second), budget // 2)
            return (budget - kept, kept) if first > second else (kept, budget - kept)
        # These two are plain Exceptions in `tokenizers` too, and callers match their words.
        if self.strategy == ONLY_SECOND and not paired:
            raise Exception("Truncation error: Second sequence not provided")
        spared = second if self.strategy == ONLY_FIRST else first
        if spared >= budget:
            raise Exception(
                "Truncation error: Sequence to truncate too short to respect the provided "
                "max_length"
            )
        if self.strategy == ONLY_FIRST:
            return budget - second, second
        return first, budget - first

    def count_windows(self, length: i64, width: i64) -> i64:
        if length <= width:
            return 1
        if width == 0:
            return 2  # an empty window, and then the whole text
        if self.stride >= width:
            raise StrideError(
                f"stride={self.stride} must be less than the {width} tokens that truncation "
                "leaves for the text. Lower `stride` or raise `max_length`."
            )
        return 2 + (length - width - 1) // (width - self.stride)

    def window(self, length: i64, width: i64, index: i64) -> tuple[i64, i64]:
        """The start and size of a window."""
        if width == 0 and index == 1:
            return width, length
        skipped = index * (width - self.stride)
        size = min(width, length - skipped)
        return (length - skipped - size if self.left else skipped), size


class Layout:
    """The runs of a batch. `second` is empty unless the batch holds pairs."""

    def __init__(
        self, slots_: Boxed, truncator: Truncator, first_: Boxed, second_: Boxed, overflow: bool
    ) -> None:
        slots: vec[i64] = slots_
        first: vec[i64] = first_
        second: vec[i64] = second_
        self.slots = slots
        self.roles = vec[i64]()
        self.origins = vec[i64]()
        self.sizes = vec[i64]()
        self.samples = vec[i64]()  # for each row, the input that it came from
        self.lengths = vec[i64]()
        self.longest: i64 = 0  # among the first rows of the samples, which alone set the padding
        self._truncator = truncator
        self._first = first
        self._second = second
        self._first_width: i64 = 0
        self._second_width: i64 = 0
        self._second_leads = False
        for role in slots:
            if role <= SECOND:
                self._second_leads = role == SECOND
                break
        for sample in range(len(first) - 1):
            self._add_sample(sample, overflow)

    def _add_sample(self, sample: i64, overflow: bool) -> None:
        paired = len(self._second) > 0
        first = self._first[sample + 1] - self._first[sample]
        second: i64 = 0
        if paired:
            second = self._second[sample + 1] - self._second[sample]
        self._first_width, self._second_width = self._truncator.share(first, second, paired)
        outer = self._truncator.count_windows(first, self._first_width)
        inner = self._truncator.count_windows(second, self._second_width)
        self.longest = max(self.longest, self._add_row(sample, 0, 0))
        if not overflow:
            return
        # Every window of one side meets every window of the other, in the order of `tokenizers`.
        if self._second_leads:
            outer, inner = inner, outer
        for leading in range(1, outer):
            for trailing in range(inner):
                self._add_row(sample, leading, trailing)
        for trailing in range(1, inner):
            self._add_row(sample, 0, trailing)

    def _add_row(self, sample: i64, leading: i64, trailing: i64) -> i64:
        length: i64 = 0
        index = leading
        for role in self.slots:
            origin: i64 = 0
            size = i64(role != PADDING)
            if role <= SECOND:
                bounds = self._first if role == FIRST else self._second
                width = self._first_width if role == FIRST else self._second_width
                origin, size = self._truncator.window(
                    bounds[sample + 1] - bounds[sample], width, index
                )
                origin += bounds[sample]
                if index > 0:
                    role += FIRST_OVERFLOW
                index = trailing
            self.roles = append(self.roles, role)
            self.origins = append(self.origins, origin)
            self.sizes = append(self.sizes, size)
            length += size
        self.samples = append(self.samples, sample)
        self.lengths = append(self.lengths, length)
        return length

    def pad(self, target: i64) -> None:
        for run in range(len(self.roles)):
            if self.roles[run] == PADDING:
                row = run // len(self.slots)
                self.sizes[run] = max(target - self.lengths[row], i64(0))
                self.lengths[row] += self.sizes[run]

    def gather(self, first_: Boxed, second_: Boxed, fills_: Boxed) -> vec[i32]:
        """One column: each side's values for its text, and `fills[role]` for the other runs."""
        first: vec[i32] = first_
        second: vec[i32] = second_
        fills: vec[i32] = fills_
        total: i64 = 0
        for length in self.lengths:
            total += length
        column = vec[i32]([0] * total)
        at: i64 = 0
        for run in range(len(self.roles)):
            role = self.roles[run]
            size = self.sizes[run]
            if role < PADDING:
                values = second if role & SECOND else first
                origin = self.origins[run]
                for step in range(size):
                    column[at + step] = values[origin + step]
            else:
                fill = fills[role]
                for step in range(size):
                    column[at + step] = fill
            at += size
        return column
