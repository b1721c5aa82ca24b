"""Take a job through its steps, and sum up what they did."""

import errno
import warnings
from contextlib import suppress
from dataclasses import replace

from hfplug.corpus.write.claim import claim
from hfplug.corpus.write.job import ConflictError, Job, RunOptions
from hfplug.corpus.write.manifest import Manifest
from hfplug.corpus.write.publish import publish
from hfplug.corpus.write.result import Output, summarize
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.streamed import StreamJob, write_stream
from hfplug.corpus.write.write import write_missing
from hfplug.parallel.cores import allowing, resolve_workers

_RETRIES = 3


def carry_out(job: Job, storage: Storage, options: RunOptions) -> Output:
    try:
        with allowing(resolve_workers(options.runner.workers)):
            # A store has no locks, so another rank may finish and clear up under this one.
            for _ in range(0 if storage.is_local or job.is_stream else _RETRIES):
                with suppress(FileNotFoundError):
                    return _attempt(job, storage, options)
                options = replace(options, overwrite=False)
            return _attempt(job, storage, options)
    except ConflictError as conflict:
        raise conflict.refusal(storage) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"Cannot write {'to' if storage.is_local else 'the temporary files for'} {storage}: "
            f"{error.strerror}. Finished shards are kept; make room and run the same command "
            "again.",
        ) from None


def _attempt(job: Job, storage: Storage, options: RunOptions) -> Output:
    locks = storage.new_locks()
    with claim(storage, locks, job, options) as (own, manifest):
        if isinstance(job, StreamJob):
            manifest, done = write_stream(own, manifest, job, options)
        else:
            done = write_missing(own, manifest, job, options)
    finished, written = publish(own, locks, manifest, job, options, done)
    if finished:
        _warn_of_empty_splits(finished)
        return summarize(storage, finished, finished.shards, written, complete=True)
    return summarize(storage, manifest, done.shards, written, complete=False)


def _warn_of_empty_splits(manifest: Manifest) -> None:
    """A split without a row has no file, which a trainer would be the first to notice."""
    totals, unit = manifest.totals, "blocks" if "block_size" in manifest.options else "documents"
    rows = {"training": totals[unit] - totals[f"validation_{unit}"]}
    if "validation" in manifest.options:
        rows["validation"] = totals[f"validation_{unit}"]
    for split in (split for split, count in rows.items() if totals["documents"] and not count):
        cause = "its ids fill no block" if unit == "blocks" else "no document fell on its side"
        warnings.warn(f"Nothing was written for {split}, as {cause}.", stacklevel=5)
