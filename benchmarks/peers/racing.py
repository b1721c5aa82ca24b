"""Run one tokenizer's races.

hfplug and every peer get the whole corpus, in the same order. A peer is stopped only when it has
already taken longer than another needed for all of it, so the fastest one is always timed whole.
A peer that was far behind in a row's first round, with loading and without, sits out the others.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import MB, note
from benchmarks.peers.contenders import CONTENDERS, OURS
from benchmarks.peers.corpus import Corpus
from benchmarks.peers.referee import Referee
from benchmarks.peers.report import Race, Score
from benchmarks.peers.resident import ContenderError, Resident

SLOW_SAMPLE_MEGABYTES = 3
FAR_BEHIND = 1.3  # times the seconds of the fastest peer


@dataclass
class Racer:
    name: str  # of the tokenizer
    path: Path
    versions: dict[Resident, str]  # of those that can run it, the last race's fastest first
    options: argparse.Namespace

    def rounds(self, job: str, corpus: Corpus) -> Iterator[Race]:
        yield (first := self._race(job, corpus, set(CONTENDERS)))
        for _ in range(self.options.rounds - 1):
            yield self._race(job, corpus, {OURS, *_close_peers(first)})

    def _race(self, job: str, corpus: Corpus, names: set[str]) -> Race:
        cores = self.options.cores if job == "map" else 1
        race = Race(job, cores, self.name, corpus.name, harness.text_bytes(corpus.texts) / MB)
        answers = {}
        for resident in [resident for resident in self.versions if resident.name in names]:
            try:
                answers[resident.name] = self._take_turn(resident, race, corpus)
            except ContenderError as error:
                note(f"{resident.name} cannot run {self.name} on {corpus.name}: {error}")
        for name in Referee(self.path, corpus).wrong(answers, counts=job == "count"):
            race.scores[name].wrong = True
        # With the likely winner first, the others can be stopped soonest.
        speeds = {name: score.speed for name, score in race.scores.items()}
        order = sorted(self.versions, key=lambda resident: -speeds.get(resident.name, 0))
        self.versions = {resident: self.versions[resident] for resident in order}
        return race

    def _take_turn(self, resident: Resident, race: Race, corpus: Corpus) -> tuple[int, list[int]]:
        """Enter its score, and return what the referee needs."""
        contender = CONTENDERS[resident.name]
        stride = harness.stride_for(corpus.texts, SLOW_SAMPLE_MEGABYTES) if contender.is_slow else 1
        limit = math.inf
        if contender.is_peer and race.fastest_peer:
            best = race.scores[race.fastest_peer]
            limit = self.options.patience * race.megabytes / best.speed + best.load_seconds
        task = (str(corpus.file), stride, race.job, race.cores, self.options.batch_size, limit)
        done, peak = resident.ask("measure", str(self.path), *task)
        speed, whole = done["bytes"] / MB / done["seconds"], stride == 1 and not done["stopped"]
        version, loading = self.versions[resident], done["load_seconds"]
        race.scores[resident.name] = Score(version, speed, peak / MB, whole, loading)
        return stride, done["digests"]

    def build_tables(self) -> None:
        """hfplug does that at its first load only, which must not count as its peak memory."""
        for resident in self.versions:
            if resident.name == OURS:
                resident.ask("load", str(self.path))


def _close_peers(race: Race) -> Iterator[str]:
    peers = {name: s for name, s in race.scores.items() if CONTENDERS[name].is_peer and s.whole}
    for with_loading in (False, True):
        seconds = {
            n: race.megabytes / s.speed + with_loading * s.load_seconds for n, s in peers.items()
        }
        yield from (name for name in peers if seconds[name] <= FAR_BEHIND * min(seconds.values()))
