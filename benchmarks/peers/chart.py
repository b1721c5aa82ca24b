"""Draw the results of the peer benchmark."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers.contenders import OURS
from benchmarks.peers.report import Race, median_round, read_races, rows_of

TITLES = {"encode": "Raw encode, one core", "map": "Dataset.map, two cores"}
BAR = 0.4


def draw(axes: Any, races: list[Race]) -> None:
    rows = np.arange(len(races))
    ours = [race.scores[OURS].speed for race in races]
    peers = [(race.scores[race.fastest_peer].speed, race.fastest_peer) for race in races]
    bars = axes.barh(rows - BAR / 2, ours, BAR, color="#1f6fb2", label=OURS)
    axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
    speeds = [speed for speed, _ in peers]
    bars = axes.barh(rows + BAR / 2, speeds, BAR, color="#b8b8b8", label="fastest peer")
    axes.bar_label(bars, [f"{speed:.0f} {name}" for speed, name in peers], padding=2, fontsize=7)
    axes.set_yticks(rows, [f"{race.tokenizer}, {race.corpus}" for race in races], fontsize=8)
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.set_xlabel("MB/s, first pass")
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--corpora", nargs="+", help="draw only these")
    options = parser.parse_args()
    races = [median_round(rounds) for rounds in rows_of(read_races(options.results))]
    races = [race for race in races if not options.corpora or race.corpus in options.corpora]
    figure = Figure(figsize=(10, 2 + len(races) / 7), layout="constrained")
    for axes, (job, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        draw(axes, [race for race in races if race.job == job])
        axes.set_title(title)
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(options.picture, dpi=100)


if __name__ == "__main__":
    main()
