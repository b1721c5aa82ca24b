"""Every threshold of the scheduler. `python -m benchmarks.scheduling` measures their grounds.

Work is measured as *cost*: the bytes of text that the engine will read.
"""

from typing import Final

KB: Final = 1 << 10
MB: Final = 1 << 20

# A batch gets one process for each share of this cost, so below two shares it is sequential.
SHARE: Final = 128 * KB
# Workers start once the batches that could have used them add up to this cost.
START_AFTER: Final = 1 * MB
# A batch of this cost is divided even while no worker is free, so that one can join midway.
JOIN_MIDWAY: Final = 32 * MB
# The caller copies all text out and all ids in, so it can keep only a few processes busy.
MOST_DEFAULT_PROCESSES: Final = 8
# After this many workers in a row have died with nothing delivered, no more are started.
MOST_FAILED_STARTS: Final = 3

# Sub-batches shrink towards the end of a batch, so that all processes finish together.
SMALLEST_SUB_BATCH: Final = 48 * KB
LARGEST_SUB_BATCH: Final = 1 * MB
MOST_SUB_BATCH_ROWS: Final = 1 << 15
# A worker has a slot for the sub-batch in hand and one for the next. Its ids overwrite the text.
SLOTS: Final = 2
SLOT_BYTES: Final = 5 * MB
# A sub-batch is taken back once this many later ones for each process have overtaken it.
MOST_OVERTAKING: Final = 6
# The share of its own working time that the caller may wait beyond what workers have saved it.
GRACE: Final = 0.02

# With a limit of n ids, a document costs at most n times this.
BYTES_PER_LIMITED_ID: Final = 8
# Documents are copied whole, which does not pay when they are this many times their cost.
MOST_BYTES_PER_COST: Final = 6

# `run_tasks` reads at most this many tasks for each worker beyond the last result yielded.
TASKS_AHEAD_PER_WORKER: Final = 4
# A task that has killed this many workers runs in the caller.
TRIES_PER_TASK: Final = 2
