"""Every threshold of the scheduler. `python -m benchmarks.scheduling` measures their grounds."""

from typing import Final

# `run_tasks` reads at most this many tasks for each worker beyond the last result yielded.
TASKS_AHEAD_PER_WORKER: Final = 4
# A task that has killed this many workers runs in the caller.
TRIES_PER_TASK: Final = 2
