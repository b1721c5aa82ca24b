"""Race hfplug against other tokenizers: raw encode and count on one core, and Dataset.map.

Each measurement is a first pass in a fresh process, pinned to its cores. Loading is timed apart.
Nothing is warmed up, so a map pays for starting its workers. Contenders that are not installed are
left out. Needs Linux.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain, product
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import note
from benchmarks.peers.contenders import CONTENDERS, NEXT_TOKENIZERS, OURS
from benchmarks.peers.corpus import Corpus, stage
from benchmarks.peers.racing import Racer
from benchmarks.peers.referee import Referee
from benchmarks.peers.report import Race, print_report
from benchmarks.peers.resident import ContenderError, Resident

JOBS = ("encode", "count", "map")


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.set_defaults(rounds=5)
    add = parser.add_argument
    add("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("-j", "--jobs", nargs="+", choices=JOBS, default=["encode", "map"])
    add("--tokenizers-1", metavar="PYTHON", help="an interpreter with tokenizers 1.0 and datasets")
    add("--cores", type=int, default=2, help="cores for Dataset.map (default: 2)")
    add("--batch-size", type=int, default=1000)
    add("--megabytes", type=float, help="cut each corpus to this size")
    add(
        "--patience",
        type=float,
        default=2.0,
        help="stop a peer that has taken this many times as long as the fastest (default: 2)",
    )
    add("--results", type=Path, help="append each race to this JSON Lines file as it ends")
    add("--cache", type=Path, default=Path("build/benchmarks"), help="for corpora and checksums")
    add("--prepare", action="store_true", help="only fill that cache")
    options = parser.parse_args()
    if options.patience < 1:
        parser.error("--patience below 1 could stop the fastest peer")
    return options


def start_residents(options: argparse.Namespace, stack: ExitStack) -> dict[Resident, str]:
    """Those that could import their contender, with its version."""
    pythons = dict.fromkeys(CONTENDERS, sys.executable) | {NEXT_TOKENIZERS: options.tokenizers_1}
    names = [name for name in options.contenders if pythons[name]]
    if len(names) < len(options.contenders):
        note(f"{NEXT_TOKENIZERS} is left out: name its interpreter with --tokenizers-1")
    versions = {}
    for resident in [stack.enter_context(closing(Resident(n, pythons[n]))) for n in names]:
        try:
            versions[resident] = resident.answer()
        except ContenderError as error:
            if resident.name == OURS:
                sys.exit(f"hfplug cannot be timed: {error}")
            note(f"{resident.name} is left out: {error}")
    return versions


def run_races(
    tokenizers: dict[str, Path], corpora: list[Corpus], options: argparse.Namespace
) -> Iterator[Race]:
    with ExitStack() as stack:
        versions = start_residents(options, stack)
        for name, path in tokenizers.items():
            racer = Racer(name, path, versions, options)
            racer.build_tables()
            rows = (racer.rounds(job, corpus) for corpus, job in product(corpora, options.jobs))
            for race in chain.from_iterable(rows):
                scores = ", ".join(f"{who} {score}" for who, score in race.scores.items())
                note(f"{name}, {race.corpus}, {race.job}, {harness.cell(race.ratio)}: {scores}")
                if options.results:
                    race.append_to(options.results)
                yield race


def main() -> None:
    options = parse_arguments()
    corpora = [stage(p, options.column, options.megabytes, options.cache) for p in options.corpora]
    tokenizers = {
        harness.label(t): harness.tokenizer_file(t).absolute() for t in options.tokenizers
    }
    for path, corpus in product(tokenizers.values(), corpora):
        Referee(path, corpus)
    if options.prepare:
        return
    races = list(run_races(tokenizers, corpora, options))
    print_report(races)
    ours = [race.scores.get(OURS) for race in races if OURS in options.contenders]
    if any(score is None or score.wrong for score in ours):
        sys.exit("hfplug failed, or gave wrong ids.")


if __name__ == "__main__":
    main()
