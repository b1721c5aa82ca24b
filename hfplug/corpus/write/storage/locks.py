"""How runs keep out of each other's way.

Each run holds the lock of its rank while it writes shards. Runs of other ranks go on beside it, and
where their shards overlap they write the same bytes. The folder has one more lock, which a run
holds while it starts and while it finishes. So no run starts while the manifest is being changed.

Where `flock` does not work, a lock is a lease: a file that its holder keeps touching, and that
others take over once it stands still.
"""

import errno
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

_PATIENCE = 2  # seconds of waiting before the user is told; a killed run's workers take a moment
_LEASE = 10  # seconds
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)

_log = logging.getLogger("hfplug")


class Locks:
    """These are always free, as on an object store."""

    def folder(self) -> AbstractContextManager[None]:
        return nullcontext()

    def try_rank(self, rank: str) -> bool:
        return True

    def release_rank(self) -> None:
        """Give up the rank that `try_rank` took."""

    def wait_for_rank(self, rank: str) -> None:
        """Without the folder's lock, so the caller must try for the rank again afterwards."""

    def are_ranks_idle(self, *, wait: bool = False) -> bool:
        """The caller holds the folder's lock, so no rank can start."""
        return True


class FileLocks(Locks):
    def __init__(self, state: Path) -> None:
        self.runs = state / "runs"  # the lock and the scratch folder of each rank
        self._folder_lock = state / "gate"
        self._rank_lock: BaseFileLock | None = None
        self._leased = False

    @contextmanager
    def folder(self) -> Iterator[None]:
        self._folder_lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = self._wait_for(self._folder_lock)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            self._leased = True
            lock = self._wait_for(self._folder_lock)
        try:
            yield
        finally:
            lock.release()

    def try_rank(self, rank: str) -> bool:
        self._rank_lock = self._acquire(self.runs / rank, 0)
        return self._rank_lock is not None

    def release_rank(self) -> None:
        if self._rank_lock:
            self._rank_lock.release()

    def wait_for_rank(self, rank: str) -> None:
        # A run that finishes removes the ranks' locks, perhaps while this one is being opened.
        with suppress(FileNotFoundError, FileExistsError):
            self._wait_for(self.runs / rank).release()

    def are_ranks_idle(self, *, wait: bool = False) -> bool:
        def is_idle(path: Path) -> bool:
            stem = path.with_suffix("")
            lock = self._wait_for(stem) if wait else self._acquire(stem, self._patience)
            if lock:
                lock.release()
            return lock is not None

        # A dead rank's lease must be watched until it runs out, so all are watched at once.
        with ThreadPoolExecutor(256 if self._leased else 1) as threads:
            each = threads.map if self._leased else map
            return all(each(is_idle, list(self.runs.glob(f"*{self._suffix}"))))

    @property
    def _suffix(self) -> str:
        return ".lease" if self._leased else ".lock"

    @property
    def _patience(self) -> float:
        return _PATIENCE + _LEASE * self._leased

    def _acquire(self, stem: Path, timeout: float) -> BaseFileLock | None:
        path = stem.with_suffix(self._suffix)
        lock: BaseFileLock
        if self._leased:
            lock = SoftFileLease(path, lease_duration=_LEASE)
        else:
            lock = FileLock(path, fallback_to_soft=False)  # a killed run's soft lock stays for good
        try:
            lock.acquire(timeout=timeout)
        except Timeout:
            return None
        return lock

    def _wait_for(self, stem: Path) -> BaseFileLock:
        if lock := self._acquire(stem, self._patience):
            return lock
        _log.warning("Waiting for another run on %s.", self.runs.parent.parent)
        lock = self._acquire(stem, -1)
        assert lock is not None
        return lock
