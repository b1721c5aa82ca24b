"""The peer benchmark's results, as tables."""

from dataclasses import dataclass
from itertools import groupby

from benchmarks.harness import cell, print_table
from benchmarks.peers.contenders import CONTENDERS, OURS, REFERENCE

LEGEND = """
MB/s, first pass / second pass.  ~ timed on a part of the corpus.  ! some ids differ from
tokenizers 0.23.  - could not load or run.  "x" columns are hfplug's speed over another's.
The fastest peer may be one with wrong ids, but never transformers or nanotoken."""


@dataclass
class Score:
    first: float  # MB/s, the best round
    second: float | None
    stride: int
    wrong: bool = False

    def __str__(self) -> str:
        speeds = " / ".join(cell(speed) for speed in (self.first, self.second) if speed)
        return "~" * (self.stride > 1) + speeds + " !" * self.wrong


@dataclass
class Race:
    job: str
    cores: int
    tokenizer: str
    corpus: str
    scores: dict[str, Score]

    def ratios(self, races: list["Race"]) -> dict[str, float]:
        if not (ours := self.scores.get(OURS)):
            return {}
        ratios = {}
        peers = [score for name, score in self.scores.items() if CONTENDERS[name].is_peer]
        if peers:
            ratios["x fastest"] = ours.first / max(score.first for score in peers)
        if ours.second and (seconds := [score.second for score in peers if score.second]):
            ratios["x fastest, 2nd"] = ours.second / max(seconds)
        for name in ("transformers", REFERENCE, "nanotoken"):
            if name in self.scores:
                ratios[f"x {name}"] = ours.first / self.scores[name].first
        for race in races if self.job == "count" else ():
            same_text = (race.tokenizer, race.corpus) == (self.tokenizer, self.corpus)
            if same_text and race.job == "encode" and OURS in race.scores:
                ratios["x own encode"] = ours.first / race.scores[OURS].first
        return ratios


def print_report(races: list[Race]) -> None:
    by_job = sorted(races, key=lambda race: race.job)
    for (job, cores), group in groupby(by_job, lambda race: (race.job, race.cores)):
        rows = [(race, race.ratios(races)) for race in group]
        names = [name for name in CONTENDERS if any(name in race.scores for race, _ in rows)]
        columns = list(dict.fromkeys(column for _, ratios in rows for column in ratios))
        print_table(
            ["tokenizer", "corpus", *names, *columns],
            [
                [race.tokenizer, race.corpus]
                + [race.scores.get(name, "-") for name in names]
                + [ratios.get(column) for column in columns]
                for race, ratios in rows
            ],
            f"{job}, {cores} core{'s' * (cores > 1)}",
        )
    print(LEGEND)
