"""Claim an output folder for a job: resume it, start it anew, or refuse."""

import shutil
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hfplug.corpus.names import MANIFEST, RECEIPTS, SPILLS, STATE, file_names, own_files
from hfplug.corpus.write.locks import Locks
from hfplug.corpus.write.manifest import Job, Manifest
from hfplug.corpus.write.ownership import refusal, refuse_foreign, shard_files
from hfplug.corpus.write.workspace import Workspace
from hfplug.errors import OutputError


class Folder:
    def __init__(self, path: Path, job: Job, merge: bool, upgrade: Callable[[Job], Job]) -> None:
        """`upgrade` puts the job of a version 1 manifest in today's terms."""
        self.path = path
        self.job = job
        self.merge = merge
        self.locks = Locks(path / STATE)
        self._upgrade = upgrade
        self._merged_names = file_names(job.options, None) if merge else set()
        # How many shards a stream has is found only as it is read.
        ordinals = range(job.plan["shards"] or 1)
        self.needed_names = file_names(job.options, *ordinals) | self._merged_names

    @contextmanager
    def writing(
        self, rank: str, overwrite: bool, afresh: bool
    ) -> Iterator[tuple[Workspace, Manifest]]:
        """`afresh` drops even the output of the same job."""
        (self.path / STATE).mkdir(parents=True, exist_ok=True)
        while True:
            with self.locks.folder():
                manifest = (None if afresh else self._resume(overwrite)) or self._start_anew()
                refuse_foreign(self.path, self._merged_names)
                if lock := self.locks.try_rank(rank):
                    break
            self.locks.wait_for_rank(rank)  # without holding up the other ranks
        try:
            with self._workspace(rank) as workspace:
                for made in (workspace.folder, workspace.receipts):
                    made.mkdir(exist_ok=True)
                for shard in manifest.final():
                    if not shard.is_in(self.path):
                        self.remove(shard.files)  # from here on, sizes tell what is missing
                yield workspace, manifest
        finally:
            lock.release()

    @contextmanager
    def finishing(self) -> Iterator[tuple[Workspace, Manifest]]:
        with self.locks.folder():
            manifest = self._resume(overwrite=False)
            if manifest is None:
                raise OutputError(f"{self.path} was emptied during the run. Run it again.")
            with self._workspace("folder") as workspace:
                yield workspace, manifest

    def save(self, manifest: Manifest) -> None:
        """The caller holds the folder's lock."""
        with self._workspace("manifest") as workspace:
            workspace.write_json(self.path / MANIFEST, manifest.to_dict())

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def clear_state(self) -> None:
        """Remove what runs have left. The caller holds the folder's lock, and no rank is busy."""
        for folder in (self.locks.runs, self.path / RECEIPTS, self.path / SPILLS):
            _discard(folder)

    def _resume(self, overwrite: bool) -> Manifest | None:
        """The manifest of the same job, or None if the folder may be started anew."""
        try:
            stored = Manifest.load(self.path / MANIFEST)
        except FileNotFoundError:
            names = self._shard_files()
            cause = f"a run that left no manifest ({min(names)})" if names else None
        except ValueError as error:
            cause = f"a run whose manifest cannot be read ({error})"
        else:
            job = self._upgrade(stored.job) if stored.version == 1 else stored.job
            if (cause := self.job.difference(job)) is None:
                manifest = replace(stored, job=job)
                if job.sources != stored.job.sources:  # version 1 may hold a URL's signature
                    self.save(manifest)
                return manifest
            is_empty = not (stored.shards or own_files(self.path) or self._has_spills())
            if is_empty and self.locks.are_ranks_idle():
                return None  # an attempt that failed before its first shard leaves nothing to lose
        if cause and not overwrite:
            raise OutputError(refusal(self.path, cause))
        return None

    def _start_anew(self) -> Manifest:
        if not self.locks.are_ranks_idle():
            raise OutputError(
                f"Another run is writing to {self.path}. Stop it, or choose another folder."
            )
        recorded = own_files(self.path)
        old = self._shard_files() if recorded is None else recorded
        refuse_foreign(self.path, self.needed_names, old)
        if recorded is None and old:
            warnings.warn(
                f"{self.path} has no readable manifest. Deleting the files that are named like "
                f"shards: {', '.join(sorted(old))}.",
                stacklevel=2,
            )
        # The old manifest goes last: whatever a kill leaves behind is still described by it.
        _discard(self.locks.runs)
        self.remove(old)
        self.clear_state()
        self.save(manifest := Manifest(self.job))
        return manifest

    def _shard_files(self) -> set[str]:
        return shard_files(self.path, "validation" in self.job.options)

    def _has_spills(self) -> bool:
        return any((self.path / SPILLS).glob("*"))

    @contextmanager
    def _workspace(self, owner: str) -> Iterator[Workspace]:
        """A new scratch folder, in place of any that a killed run of this owner left."""
        home = self.locks.runs / owner
        _discard(home)
        scratch = home / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        try:
            folder = self.path / SPILLS if self.job.is_shuffled else self.path
            yield Workspace(folder, self.path / RECEIPTS, scratch)
        finally:
            # Only this run's own: where locks are leases, a successor may have taken over.
            _discard(scratch)
            with suppress(OSError):
                home.rmdir()


def _discard(folder: Path) -> None:
    # A killed run's worker may still be adding files. Renaming first makes its writes fail.
    trash = folder.with_name(f"{folder.name}.trash")
    shutil.rmtree(trash, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(trash)
    shutil.rmtree(trash, ignore_errors=True)
