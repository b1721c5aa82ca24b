"""Best-fit decreasing: the longest sequence first, each into the fullest block that has room.

Sequences of one length are interchangeable, and so are blocks with the same room. So the loop runs
over the histogram of lengths and fills whole runs of blocks at a time. Ten million sequences take
hardly more steps than ten thousand.
"""

from bisect import bisect_left, insort

import numpy as np

from hfplug.arrays.flat import Int32s, Int64s, bounds_of


class _OpenBlocks:
    """Runs of block numbers, by the room that each of their blocks has left."""

    def __init__(self) -> None:
        self._rooms: list[int] = []  # the keys of `_runs`, sorted
        self._runs: dict[int, list[range]] = {}

    def put(self, room: int, run: range) -> None:
        if not (room and run):
            return
        if room not in self._runs:
            insort(self._rooms, room)
        self._runs.setdefault(room, []).append(run)

    def take_fullest(self, length: int) -> tuple[int, range] | None:
        """Remove a run with the least room that still holds `length`."""
        index = bisect_left(self._rooms, length)
        if index == len(self._rooms):
            return None
        room = self._rooms[index]
        run = self._runs[room].pop()
        if not self._runs[room]:
            del self._runs[room], self._rooms[index]
        return room, run


def best_fit(lengths: Int32s, block_size: int) -> Int64s:
    """The block of each sequence. Lengths run from 1 to `block_size`."""
    if not len(lengths):
        return np.zeros(0, np.int64)
    sizes, counts = np.unique(lengths, return_counts=True)
    fillings, blocks = _fill(sizes.tolist()[::-1], counts.tolist()[::-1], block_size)
    # Blocks were opened from the longest sequence down, which is no order to train in.
    shuffled = np.random.RandomState(0).permutation(blocks)  # numpy never changes this stream
    # Sequences of one length take their places in their own order. So each stretch of the output
    # draws on one stretch of the input, and a dataset larger than memory is read about once.
    by_length = np.argsort(lengths.astype(np.min_scalar_type(block_size)), kind="stable")
    block_of = np.empty(len(lengths), np.int64)
    for rows, filling in zip(
        np.split(by_length, bounds_of(counts)[1:-1]), fillings[::-1], strict=True
    ):
        places = [shuffled[run.start : run.stop].repeat(copies) for run, copies in filling]
        block_of[rows] = np.sort(np.concatenate(places))
    return block_of


def _fill(
    sizes: list[int], counts: list[int], block_size: int
) -> tuple[list[list[tuple[range, int]]], int]:
    """For each size, the runs of blocks that take it and how many copies each; and the blocks."""
    open_blocks, blocks, fillings = _OpenBlocks(), 0, []
    for size, count in zip(sizes, counts, strict=True):
        filling = []
        while count:
            found = open_blocks.take_fullest(size)
            room, run = found or (block_size, range(blocks, blocks + count))
            # A block that has taken one copy is still the fullest, for as long as more fit.
            copies = min(room // size, count)
            used = run[: count // copies]
            filling.append((used, copies))
            count -= copies * len(used)
            open_blocks.put(room - copies * size, used)
            if found:
                open_blocks.put(room, run[len(used) :])
            else:
                blocks = used.stop
        fillings.append(filling)
    return fillings, blocks
