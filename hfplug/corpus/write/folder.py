"""Who may write to an output folder, and when.

Each run holds the lock of its rank while it writes shards. Runs of other ranks go on beside it, and
where their shards overlap they write the same bytes. The folder has one more lock, which a run
holds while it starts and while it finishes. So no run starts while the manifest is being changed.
"""

import logging
import os
import shutil
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from hfplug.corpus.names import MANIFEST, OUTPUT_NAME, RECEIPTS, STATE
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.manifest import Job, Manifest, ShardInfo
from hfplug.corpus.write.merging import merge_shards
from hfplug.corpus.write.workspace import Workspace
from hfplug.errors import OutputError

_PATIENCE = 2  # seconds of waiting for a lock before the user is told

_log = logging.getLogger("hfplug")


def refusal(folder: Path, cause: str) -> OutputError:
    return OutputError(
        f"{folder} holds output from {cause}. Choose another folder, or replace that output "
        "with --overwrite."
    )


class Folder:
    def __init__(self, path: Path, job: Job, quiet: bool) -> None:
        self.path = path
        self._job = job
        self._quiet = quiet
        self._lock = path / STATE / "gate.lock"  # the name that earlier releases lock
        self._runs = path / STATE / "runs"  # the lock and the scratch folder of each rank

    @contextmanager
    def writing(
        self, rank: int, world_size: int, overwrite: bool, afresh: bool
    ) -> Iterator[tuple[Workspace, Manifest]]:
        """Claim the folder for the job. `afresh` drops even the output of the same job."""
        owner = f"{rank}-of-{world_size}"
        self._lock.parent.mkdir(parents=True, exist_ok=True)
        with self._acquire(self._lock):
            manifest = None if afresh else self._usable_manifest(overwrite)
            if manifest is None:
                manifest = self._start_anew()
            (self.path / RECEIPTS).mkdir(exist_ok=True)
            self._runs.mkdir(exist_ok=True)
            lock = self._acquire(self._runs / f"{owner}.lock")
        with lock:
            if manifest.merged and not manifest.merged.is_in(self.path):
                for name in manifest.merged.files:
                    (self.path / name).unlink(missing_ok=True)
                manifest.merged = None
            with self._workspace(owner) as workspace:
                yield workspace, manifest

    def finish(self, count: int, encoder: ShardEncoder, *, merge: bool) -> Manifest | None:
        """Complete the manifest, or return None if some of the `count` shards are missing."""
        with self._acquire(self._lock), self._workspace("folder") as workspace:
            manifest = stored = self._usable_manifest(overwrite=False)
            if manifest is None:
                raise OutputError(f"{self.path} was emptied during the run. Run it again.")
            if not (manifest.merged and manifest.merged.is_in(self.path, by_size=True)):
                shards = self._all_shards(workspace, manifest, count)
                if shards is None:
                    return None
                manifest = Manifest(manifest.job, shards)
            for path in self._runs.glob("*.lock"):
                with self._acquire(path):  # waits for that rank to end
                    pass
            if merge and not manifest.merged:
                merged = merge_shards(workspace, manifest, encoder, self._quiet)
                manifest = Manifest(manifest.job, manifest.shards, merged)
            if manifest != stored:
                workspace.write_json(MANIFEST, manifest.to_dict())
            kept = [manifest.merged] if manifest.merged else manifest.shards
            self._clear(keep={name for shard in kept for name in shard.files})
            return manifest

    def _all_shards(
        self, workspace: Workspace, manifest: Manifest, count: int
    ) -> list[ShardInfo] | None:
        listed = manifest.shards
        if not listed and len(list((self.path / RECEIPTS).glob("*"))) < count:
            return None  # the usual end of a rank, found without opening a file
        shards = []
        for ordinal in range(count):
            shard = workspace.receipt(ordinal) or (listed[ordinal] if listed else None)
            if shard is None or not shard.is_in(self.path, by_size=True):
                return None
            shards.append(shard)
        return shards

    def _usable_manifest(self, overwrite: bool) -> Manifest | None:
        """The manifest of the same job, or None if the folder may be started anew."""
        try:
            manifest = Manifest.load(self.path / MANIFEST)
        except FileNotFoundError:
            name = next(self._output_names(), None)
            cause = name and f"a run that left no manifest ({name})"
        except ValueError as error:
            cause = f"a run whose manifest cannot be read ({error})"
        else:
            if (cause := self._job.difference(manifest.job)) is None:
                return manifest
            if not (manifest.shards or any(self._output_names()) or self._is_being_written()):
                return None  # an attempt that failed before its first shard leaves nothing to lose
        if cause and not overwrite:
            raise refusal(self.path, cause)
        return None

    def _start_anew(self) -> Manifest:
        if self._is_being_written():
            raise OutputError(
                f"Another run is writing to {self.path}. Stop it, or choose another folder."
            )
        # The old manifest goes last: whatever a kill leaves behind is still described by it.
        self._clear(keep=())
        manifest = Manifest(self._job)
        with self._workspace("folder") as workspace:
            workspace.write_json(MANIFEST, manifest.to_dict())
        return manifest

    def _is_being_written(self) -> bool:
        try:
            for path in self._runs.glob("*.lock"):
                with FileLock(path, timeout=_PATIENCE):  # a killed run's workers take a moment
                    pass
        except Timeout:
            return True
        return False

    def _clear(self, keep: Container[str]) -> None:
        """Remove what runs have left. The caller holds the folder's lock, and no run is writing."""
        self._discard(self._runs)
        self._discard(self.path / RECEIPTS)
        for name in self._output_names():
            if name not in keep:
                (self.path / name).unlink()

    def _output_names(self) -> Iterator[str]:
        return filter(OUTPUT_NAME.fullmatch, sorted(os.listdir(self.path)))

    @contextmanager
    def _workspace(self, owner: str) -> Iterator[Workspace]:
        """A new scratch folder, in place of any that a killed run of this owner left."""
        home = self._runs / owner
        self._discard(home)
        scratch = home / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        try:
            yield Workspace(self.path, scratch)
        finally:
            self._discard(home)

    def _discard(self, folder: Path) -> None:
        # A killed run's worker may still be adding files. Renaming first makes its writes fail.
        trash = folder.with_name(f"{folder.name}.trash")
        shutil.rmtree(trash, ignore_errors=True)
        with suppress(FileNotFoundError):
            folder.rename(trash)
        shutil.rmtree(trash, ignore_errors=True)

    def _acquire(self, path: Path) -> AcquireReturnProxy:
        lock = FileLock(path)
        try:
            return lock.acquire(timeout=_PATIENCE)
        except Timeout:
            _log.warning("Waiting for another run on %s.", self.path)
            return lock.acquire()
