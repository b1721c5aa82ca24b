"""Print the results of the peer benchmark as tables."""

import argparse
import json
from collections import ChainMap, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median_low

from benchmarks.harness import cell, print_table
from benchmarks.peers.contenders import CONTENDERS, OURS

LEGEND = """
MB/s on the first pass (seconds of loading, peak MB of all its processes).
~ timed on a part of the corpus, and never the fastest peer.  ! some ids differ from tokenizers
0.23.  - did not run.
Of several rounds, a row shows the one with the median ratio."""


@dataclass
class Score:
    version: str
    speed: float  # MB/s
    peak: float  # MB
    whole: bool  # whether it was timed on all of the corpus
    load_seconds: float
    wrong: bool = False

    def __str__(self) -> str:
        text = f"{cell(self.speed)} ({self.load_seconds:.2f}, {self.peak:,.0f})"
        return (text if self.whole else f"~{cell(self.speed)}") + " !" * self.wrong


@dataclass
class Race:
    """One round of one row."""

    job: str
    cores: int
    tokenizer: str
    corpus: str
    megabytes: float
    scores: dict[str, Score] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name, s in self.scores.items() if CONTENDERS[name].is_peer and s.whole]
        return max(peers, key=lambda name: self.scores[name].speed, default=None)

    @property
    def ratio(self) -> float | None:
        """hfplug's speed over the fastest peer's, on the same bytes."""
        if OURS not in self.scores or not self.fastest_peer:
            return None
        return self.scores[OURS].speed / self.scores[self.fastest_peer].speed

    @property
    def ratio_with_loading(self) -> float | None:
        """The same from the start of loading, against the peer that is fastest by that measure."""
        seconds = {
            name: score.load_seconds + self.megabytes / score.speed
            for name, score in self.scores.items()
            if score.whole
        }
        peers = [seconds[name] for name in seconds if CONTENDERS[name].is_peer]
        return min(peers) / seconds[OURS] if peers and OURS in seconds else None

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def read_races(path: Path) -> list[Race]:
    return [
        Race(**saved | {"scores": {name: Score(**s) for name, s in saved["scores"].items()}})
        for saved in map(json.loads, path.read_text().splitlines())
    ]


def rows_of(races: Iterable[Race]) -> list[list[Race]]:
    """The rounds of each row, in order of their ratios."""
    rows = defaultdict(list)
    for race in races:
        rows[race.job, race.cores, race.tokenizer, race.corpus, race.megabytes].append(race)
    return [sorted(rounds, key=lambda race: race.ratio or 0) for rounds in rows.values()]


def median_round(rounds: list[Race]) -> Race:
    return rounds[(len(rounds) - 1) // 2]


def print_report(races: list[Race]) -> None:
    names = [name for name in CONTENDERS if any(name in race.scores for race in races)]
    tables = defaultdict(list)
    for rounds in rows_of(races):
        race = median_round(rounds)
        scores = ChainMap(race.scores, *(each.scores for each in rounds))  # some ran only once
        tables[f"{race.job}, {race.cores} core{'s' * (race.cores > 1)}"].append(
            [race.tokenizer, race.corpus, race.megabytes]
            + [scores.get(name, "-") for name in names]
            + [race.fastest_peer, race.ratio, " ".join(cell(each.ratio) for each in rounds)]
            + [median_low(each.ratio_with_loading or 0.0 for each in rounds)]
        )
    header = ["tokenizer", "corpus", "MB", *names, "fastest peer", "ratio", "each round"]
    header.append("ratio with loading")
    for title, rows in tables.items():
        print_table(header, rows, title)
    versions = {(name, score.version) for race in races for name, score in race.scores.items()}
    print(LEGEND, ", ".join(map(" ".join, sorted(versions))), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print_report(read_races(parser.parse_args().results))
