"""The plan step of `tokenize`: which shards a corpus needs, given those that a folder holds."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from hfplug.core import Core
from hfplug.corpus.names import VERSION
from hfplug.corpus.plan.plan import Plan, Sizing
from hfplug.corpus.plan.ranges import cuts_of, plan_corpus
from hfplug.corpus.read import Corpus, Part
from hfplug.corpus.write.encoder import DocumentEncoder, Parts
from hfplug.corpus.write.inventory import Inventory
from hfplug.corpus.write.job import ConflictError, Job, Producer, Resumption, RunOptions, Task
from hfplug.corpus.write.labels import require_labels
from hfplug.corpus.write.manifest import Increment, Manifest, ShardInfo
from hfplug.corpus.write.matching import Source, match_sources, source_of, steps_of
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.text_checksum import TextChecksum
from hfplug.parallel.tasks.progress import report_progress


@dataclass
class CorpusJob(Job):
    corpus: Corpus
    core: Core  # as the user gave it; the encoder's may split special tokens
    encoder: DocumentEncoder
    settings: Manifest  # with no sources yet
    options: RunOptions
    check: Callable[[Corpus], None]  # refuses sources and options before they are first written
    dataset: str | None = None  # that of a saved plan
    _parts: dict[int, Part] = field(default_factory=dict)  # by their numbers in the manifest
    _plans: dict[tuple[int, str], tuple[Plan, list[Task]]] = field(default_factory=dict)

    label = "Tokenizing"

    def source_paths(self) -> Sequence[str]:
        return self.corpus.local_paths

    def source_urls(self) -> Sequence[str]:
        return [part.source.name for part in self.corpus.parts]

    def start(self) -> Manifest:
        self._plans.clear()
        return self._extended(self.settings, self.corpus.parts, self.dataset)

    def resume(self, stored: Manifest, storage: Storage) -> Resumption:
        stored, needs_saving = self._comparable(stored, storage)
        given = list(map(source_of, self.corpus.parts))
        places = match_sources(stored.sources, given)
        for number, place in places.items():
            part = self.corpus.parts[place]
            size = stored.sources[number].get("planned_size", part.size)
            self._parts[number] = replace(part, size=size)
        manifest, abandons = replace(stored, sources=[], increments=[]), None
        inventory = Inventory(storage, stored)
        for increment in stored.increments:
            try:
                manifest = self._recognised(manifest, increment, inventory, places, given)
            except ConflictError as conflict:
                if stored.is_finished(increment) or not increment.first_source:
                    raise
                if not self.options.update:
                    way_out = "Plan its unfinished update anew with `update=True`"
                    raise ConflictError(conflict.args[0], way_out) from None
                abandons = increment.first
                self._plans.clear()
                break
        known = {places[number] for number in range(len(manifest.sources))}
        if new := [part for place, part in enumerate(self.corpus.parts) if place not in known]:
            manifest = self._updated(manifest, new)
        return Resumption(manifest, needs_saving or manifest != stored, abandons)

    def _comparable(self, stored: Manifest, storage: Storage) -> tuple[Manifest, bool]:
        """The manifest of a job with these settings, and whether it differs from its file."""
        needs_saving = False
        if stored.version < VERSION:
            from hfplug.migrations.manifests import reconciled

            stored, needs_saving = reconciled(stored, storage, self)
        if cause := self.settings.difference(stored):
            raise ConflictError(cause)
        if stored.closed and self.options.overwrite:
            raise ConflictError(stored.closed)
        if (stored.increments[0].cuts is None) != self.is_stream:
            raise ConflictError("other sources (files)" if self.is_stream else "a stream")
        return stored, needs_saving

    def _recognised(
        self,
        manifest: Manifest,
        increment: Increment,
        inventory: Inventory,
        places: dict[int, int],
        given: list[Source],
    ) -> Manifest:
        """`manifest` with this increment, once its sources have proved to be the same."""
        stored, numbers = inventory.manifest, increment.source_numbers
        for number in numbers:
            if number not in places:
                raise ConflictError(_loss_of(stored.sources[number], given))
        moved = {n for n in numbers if stored.sources[n]["identity"] != self._parts[n].identity}
        order = [places[number] for number in numbers]
        # A file that is renamed or added may sort elsewhere, and its rows still keep their place.
        is_as_planned = not (moved or increment.moved) and len(given) == len(order)
        if is_as_planned and order != sorted(order):
            raise ConflictError("the same sources in another order")
        if moved:
            self._compare(stored, increment, inventory.recorded(increment.task_numbers), moved)
        if moved or not stored.is_finished(increment):
            self.tasks(increment)  # other cuts are a conflict
        if unidentified := {n for n in numbers if not self._parts[n].is_identified} - moved:
            own = inventory.recorded(self.options.own(increment.task_numbers))
            self._compare(stored, increment, own, unidentified)
        sources = [given[places[n]] if n in moved else stored.sources[n] for n in numbers]
        increment = replace(increment, moved=increment.moved or bool(moved))
        return replace(
            manifest,
            sources=manifest.sources + sources,
            increments=[*manifest.increments, increment],
        )

    def _updated(self, manifest: Manifest, new: list[Part]) -> Manifest:
        cause = f"other sources ({new[0].name} is new)"
        if manifest.closed:
            raise ConflictError(f"{manifest.closed}, so {new[0].name} cannot be added")
        if not self.options.update:
            raise ConflictError(cause, f"Add the {len(new):,} new file(s) with `update=True`")
        updated = self._extended(manifest, new, None)
        before, after = (increment.kept_types for increment in updated.increments[-2:])
        if before not in ("", after):
            raise ConflictError(f"kept columns of other types ({before}, and now {after})")
        return updated

    def _extended(self, manifest: Manifest, parts: Sequence[Part], dataset: str | None) -> Manifest:
        """With one more increment, for these parts."""
        self.check(corpus := Corpus(tuple(parts)))
        first_source = len(manifest.sources)
        self._parts |= enumerate(parts, first_source)
        increment = Increment(
            manifest.increments[-1].stop if manifest.increments else 0,
            None,
            None,
            manifest.pools_tails,
            first_source,
            len(parts),
        )
        if not self.is_stream:
            plan, _ = self._plan(increment, dataset)
            kept_types = ", ".join(f"{name}: {kind}" for name, kind in corpus.kept_types.items())
            increment = replace(
                increment,
                shards=len(plan.shards),
                tasks=len(plan.shards),
                dataset=plan.dataset,
                cuts=cuts_of(plan),
                kept_types=kept_types,
            )
        return replace(
            manifest,
            sources=[*manifest.sources, *map(source_of, parts)],
            increments=[*manifest.increments, increment],
        )

    def _plan(self, increment: Increment, dataset: str | None) -> tuple[Plan, list[Task]]:
        if known := self._plans.get((increment.first, dataset or "")):
            return known
        parts = [self._parts[number] for number in increment.source_numbers]
        numbers = {(p.name, p.identity): n for n, p in enumerate(parts, increment.first_source)}
        plan, runs = plan_corpus(Corpus(tuple(parts)), Sizing(**self.settings.sizing), dataset)
        tasks = [
            Task(shard.id, shard.bytes, tuple((numbers[p.name, p.identity], p) for p in run))
            for shard, run in zip(plan.shards, runs, strict=True)
        ]
        self._plans[increment.first, plan.dataset] = plan, tasks
        return plan, tasks

    def tasks(self, increment: Increment) -> list[Task]:
        plan, tasks = self._plan(increment, increment.dataset)
        if cuts_of(plan) != increment.cuts:
            raise ConflictError("another plan (its sources were cut at other places)")
        return tasks

    def producer(self, manifest: Manifest) -> Producer:
        return replace(self.encoder, repeats_eos=manifest.repeats_eos).produce

    def check_finished(
        self, manifest: Manifest, increment: Increment, shards: dict[int, ShardInfo]
    ) -> None:
        parts = {number: self._parts[number] for number in increment.source_numbers}
        Corpus(tuple(parts.values())).check_unchanged()
        # Nothing but its text shows a change of the same size in a source without an identity.
        if not self.is_stream and (unsure := {n for n in parts if not parts[n].is_identified}):
            self._compare(manifest, increment, shards, unsure)
        if increment == manifest.increments[0]:
            require_labels(shards.values(), are_dropped=self.encoder.drop_unlabeled)

    def _compare(
        self,
        stored: Manifest,
        increment: Increment,
        shards: dict[int, ShardInfo],
        suspect: set[int],
    ) -> None:
        """Read again what these shards took from the `suspect` sources."""
        checks = []
        for number, task in enumerate(self._plan(increment, increment.dataset)[1], increment.first):
            own = tuple(each for each in task.input if each[0] in suspect)
            if own and (shard := shards.get(number)):
                checks.append((shard, task.input if shard.text else own))
        total = sum(part.size for _, parts in checks for _, part in parts)
        work = partial(_changed_source, self.encoder)
        with closing(self.options.runner.each("Comparing", total, work, checks)) as changed:
            for number in (number for number in changed if number is not None):
                now, before = self._parts[number].name, stored.sources[number]["name"]
                doubt = "" if now == before else f", or {before} is gone"
                raise ConflictError(f"other sources ({now} has changed{doubt})")


def _loss_of(source: Source, given: list[Source]) -> str:
    name = source["name"]
    if not any(steps_of(other["name"])[-1] == steps_of(name)[-1] for other in given):
        return f"other sources ({name} is gone)"
    if "size" in source:
        return f"other sources ({name} has changed or is gone)"
    return f"other sources ({name} has changed or moved, and the manifest has no checksum of it)"


def _changed_source(encoder: DocumentEncoder, check: tuple[ShardInfo, Parts]) -> int | None:
    """The number of a source whose text is not the one that the shard was made from."""
    shard, parts = check
    if shard.text:  # one checksum covers all its sources
        groups = [(parts, shard.text, TextChecksum())]
    else:
        known = {part.source: part.text for part in shard.parts}
        nothing = TextChecksum(part=True).hexdigest()
        has_checksums = shard.parts or not shard.documents
        groups = [
            ((each,), known.get(each[0], nothing), TextChecksum(part=True))
            for each in (parts if has_checksums else ())
        ]
    for own, expected, checksum in groups:
        for _, batch in encoder.read(own, report_progress):
            checksum.update(batch)
        if checksum.hexdigest() != expected:
            return own[0][0]
    return None
