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
# A caller that waits for the result shares no batch that it would finish sooner than this.
SHORTEST_SHARED_SECONDS: Final = 0.003
# `Dataset.map` goes on while workers finish a batch of at most this cost. A larger one gains
# little by it, and would be slow to do again after Ctrl-C.
LARGEST_PENDING_BATCH: Final = 64 * MB
# Its small batches are handed over together, once they add up to a group's bytes.
SMALL_BATCH: Final = 256 * KB
GROUP: Final = 2 * MB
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
# A worker has one sub-batch in hand and one waiting. It has more while the caller is away.
QUEUED: Final = 2
SLOTS: Final = 16
SLOT_BYTES: Final = 8 * MB
# A worker that has had no work for this long gives the memory of its slots back.
IDLE_SECONDS: Final = 2.0
# A forked worker keeps the caller's memory and mapped files as they were at the fork. So only a
# caller with at most this much private memory forks, and the worker ends when idle for this long.
LARGEST_FORK: Final = 2048 * MB
FORKED_IDLE_SECONDS: Final = 10.0
# A worker keeps this many tokenizers, and drops the one that it used least recently.
TOKENIZERS_PER_WORKER: Final = 4
# Only megabytes of text start a worker, so its cache has this size before the caller counts on it.
WORKER_CACHE: Final = 8 * MB
# A sub-batch is taken back once this many later ones have overtaken each one in a queue.
MOST_OVERTAKING: Final = 4
# The share of its own working time that the caller may wait beyond what workers have saved it.
GRACE: Final = 0.02

# Seconds for each unit of cost, until the caller has timed its own work.
FIRST_PACE: Final = 1 / (100 * MB)

# Finding a byte's offsets costs this many times as much as encoding it.
COST_OF_ALIGNING: Final = 4
# The engine finds offsets without coming back to Python, so Ctrl-C waits for this much cost.
LARGEST_STEP: Final = 4 * MB
# With a limit of n ids, a document costs at most n times this.
BYTES_PER_LIMITED_ID: Final = 8
# Documents are copied whole, which does not pay when they are this many times their cost.
MOST_BYTES_PER_COST: Final = 6

# `run_tasks` reads at most this many tasks for each worker beyond the last result yielded.
TASKS_AHEAD_PER_WORKER: Final = 4
# A task that has killed this many workers is reported.
TRIES_PER_TASK: Final = 2
