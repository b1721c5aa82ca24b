"""What the last run does: shuffle, merge, and complete the manifest."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from hfplug.corpus.names import SUFFIXES, file_names, own_files, stems
from hfplug.corpus.plan.plan import digest_of
from hfplug.corpus.progress import show_progress
from hfplug.corpus.write.folder import Folder
from hfplug.corpus.write.manifest import Manifest, ShardInfo, totals_of
from hfplug.corpus.write.ownership import refuse_foreign
from hfplug.corpus.write.planned import TaskRunner
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.shuffling import Spills
from hfplug.corpus.write.worker import Outcome
from hfplug.corpus.write.workspace import Workspace
from hfplug.errors import OutputError
from hfplug.parallel.tasks.progress import report_progress


def finish(
    folder: Folder,
    check_sources: Callable[[list[ShardInfo]], None],
    writer: ShardWriter,
    runner: TaskRunner,
    done: list[Outcome],
) -> tuple[Manifest | None, list[Outcome]]:
    """The manifest, or None while shards are missing, and this run's work on the final shards."""
    count = folder.job.plan["shards"] or len(done)
    shuffled = folder.job.is_shuffled
    with folder.finishing() as (workspace, stored):
        listed = [] if shuffled else stored.shards
        if not stored.is_settled(folder.path) and not workspace.all_shards(count, listed):
            return None, done
        folder.locks.are_ranks_idle(wait=True)
        manifest = stored
        if not stored.is_settled(folder.path):
            if not (shards := workspace.all_shards(count, listed)):
                return None, done
            if not stored.shards:  # a shard that was mended has been compared already
                check_sources(shards)
            if shuffled:
                _check_spills(workspace.folder, shards, done, runner)
                done = _shuffle(folder.path, workspace, shards, stored.shards, writer, runner)
                shards = [outcome.shard for outcome in done]
            manifest = replace(stored, shards=shards, merged=None)
            if not stored.shards:
                _remove_unlisted(folder, shards)
        if folder.merge and not manifest.merged:
            manifest = _merge(folder, workspace, manifest, writer, runner.quiet)
        elif manifest.merging and not manifest.merged:  # a merge was killed
            folder.remove(file_names(folder.job.options, None))
        if manifest.merging or manifest != stored:
            folder.save(manifest := replace(manifest, merging=False))
        for shard in manifest.shards if manifest.merged else ():
            files = shard.files.items()
            folder.remove(n for n, file in files if file.matches(folder.path / n, by_size=True))
        folder.clear_state()
        return manifest, done


def _remove_unlisted(folder: Folder, shards: list[ShardInfo]) -> None:
    """A killed run on other text may have left shards, which readers would take for data."""
    listed = {name for shard in shards for name in shard.files}
    folder.remove((own_files(folder.path) or set()) - listed)


def _damage(path: Path) -> OutputError:
    return OutputError(f"{path} is damaged. Run again without `rank=` to mend it.")


def _check_spills(
    folder: Path, shards: list[ShardInfo], checked: list[Outcome], runner: TaskRunner
) -> None:
    own = {name for outcome in checked for name in outcome.shard.files}
    others = [shard for shard in shards if not own.issuperset(shard.files)]
    if not all(runner.run("Checking", 0, partial(ShardInfo.is_in, folder=folder), others)):
        raise _damage(folder)


def _shuffle(
    folder: Path,
    first_phase: Workspace,
    spilled: list[ShardInfo],
    listed: list[ShardInfo],
    writer: ShardWriter,
    runner: TaskRunner,
) -> list[Outcome]:
    spills = Spills.of(first_phase.folder, spilled)
    # A stream may have grown since a shuffle was killed. Its receipts then no longer count.
    receipts = first_phase.folder / digest_of([(shard.id, shard.text) for shard in spilled])
    receipts.mkdir(exist_ok=True)
    workspace = replace(first_phase, folder=folder, receipts=receipts)
    tasks = [
        [(n, spilled[n], listed[n] if listed else None) for n in group] for group in spills.groups()
    ]
    work = partial(_shuffle_group, spills, writer, workspace)
    return [each for group in runner.run("Shuffling", spills.size, work, tasks) for each in group]


def _shuffle_group(
    spills: Spills,
    writer: ShardWriter,
    workspace: Workspace,
    group: list[tuple[int, ShardInfo, ShardInfo | None]],
) -> list[Outcome]:
    outcomes = {}
    for ordinal, spilled, listed in group:
        known = workspace.receipt(ordinal) or listed
        if known and known.is_in(workspace.folder):
            outcomes[ordinal] = Outcome(known, False)
        else:  # what was read stays on record under the same number, for totals and for reruns
            outcomes[ordinal] = Outcome(replace(spilled, documents=0, tokens=0, files={}), True)
    with workspace.staging() as staging:
        own = spills.narrowed([n for n, each in outcomes.items() if each.written], staging)
        for ordinal, (shard, is_missing) in outcomes.items():
            if is_missing:
                writer.write(own.read(ordinal), staging, ordinal, shard)
                workspace.publish_shard(staging, ordinal, shard)
            report_progress(spills.size // spills.shards)
    return list(outcomes.values())


def _merge(
    folder: Folder, workspace: Workspace, manifest: Manifest, writer: ShardWriter, quiet: bool
) -> Manifest:
    merged = ShardInfo(**totals_of(manifest.shards))
    total = sum(file.bytes for shard in manifest.shards for file in shard.files.values())
    with workspace.staging() as staging, show_progress("Merging", total, quiet=quiet) as advance:
        for split, stem in enumerate(stems(None, writer.held_out)):
            with closing(writer.open(staging / stem)) as joined:
                has_rows = False
                for ordinal, shard in enumerate(manifest.shards):
                    own = stems(ordinal, writer.held_out)[split]
                    for name in (own + suffix for suffix in SUFFIXES[writer.format]):
                        if file := shard.files.get(name):
                            if not file.matches(folder.path / name):
                                raise _damage(folder.path / name)
                            advance(file.bytes)
                    if file:
                        joined.append(folder.path / own)
                        has_rows = True
                merged.files |= joined.finish() if has_rows else {}
        # The names are claimed before they are used, so that a rerun knows them for ours.
        refuse_foreign(folder.path, file_names(folder.job.options, None))
        folder.save(manifest := replace(manifest, merging=True))
        replace(workspace, folder=folder.path).publish(staging, merged)
    return replace(manifest, merged=merged)
