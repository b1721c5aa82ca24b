"""Race hfplug against other tokenizers: raw encode and count on one core, and Dataset.map.

Each measurement has a fresh process, pinned to its cores. Loading and worker start are not timed.
Contenders that are not installed are left out. Needs `os.fork`.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from benchmarks import harness
from benchmarks.harness import MB
from benchmarks.peers.contenders import CONTENDERS, NEXT_TOKENIZERS, OURS, Tokenizers
from benchmarks.peers.referee import Referee
from benchmarks.peers.report import Race, Score, print_report
from benchmarks.peers.resident import ContenderError, Resident

JOBS = ("encode", "count", "map")
SAMPLE_BYTES = 250_000
PART_SECONDS = 0.7


@dataclass
class Corpus:
    name: str
    texts: pa.Array
    nbytes: int
    file: str  # the texts as Arrow, for the contenders' processes

    def stride_for(self, nbytes: float) -> int:
        return max(1, math.floor(self.nbytes / nbytes))


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.set_defaults(rounds=1)
    add = parser.add_argument
    add("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("-j", "--jobs", nargs="+", choices=JOBS, default=JOBS)
    add("--tokenizers-1", metavar="PYTHON", help="an interpreter with tokenizers 1.0 and datasets")
    add("--cores", type=int, default=2, help="cores for Dataset.map (default: 2)")
    add("--batch-size", type=int, default=1000)
    add("--megabytes", type=float, help="cut each corpus to this size")
    add("--seconds", type=float, default=2.5, help="a pass that would take longer is on a part")
    add("--json", type=Path, help="also write the results to this file")
    return parser.parse_args()


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def stage(path: Path, file: Path, options: argparse.Namespace) -> Corpus:
    texts = harness.read_corpus(path, options.column, options.megabytes)
    batch = pa.record_batch({"text": texts})
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    return Corpus(harness.label(path), texts, harness.text_bytes(texts), str(file))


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
            note(f"{resident.name} is left out: {error}")
    return versions


def race_tokenizer(
    tokenizer: str, corpora: list[Corpus], residents: list[Resident], options: argparse.Namespace
) -> Iterator[Race]:
    path, name = str(harness.tokenizer_file(tokenizer).absolute()), harness.label(tokenizer)
    samples = {corpus.file: corpus.stride_for(SAMPLE_BYTES) for corpus in corpora}
    trials = {}
    for resident in residents:
        try:
            trials[resident] = resident.ask("try_out", path, samples)
        except ContenderError as error:
            note(f"{resident.name} cannot run {name}: {error}")
    reference = Tokenizers(path, 1)
    for corpus in corpora:
        stride = samples[corpus.file]
        referee = Referee(reference, corpus.texts, stride)
        tried = {resident: trial[corpus.file] for resident, trial in trials.items()}
        wrong = referee.wrong({r.name: (stride, trial["digests"]) for r, trial in tried.items()})
        speeds = {resident: trial["speed"] for resident, trial in tried.items()}
        for job in options.jobs:
            race = Race(job, options.cores if job == "map" else 1, name, corpus.name, {})
            answers = run_race(race, path, corpus, speeds, options)
            for culprit in (wrong | referee.wrong(answers, job == "count")) & set(race.scores):
                race.scores[culprit].wrong = True
            scores = ", ".join(f"{who} {score}" for who, score in race.scores.items())
            note(f"{name}, {corpus.name}, {job}: {scores}")
            yield race


def run_race(
    race: Race,
    tokenizer: str,
    corpus: Corpus,
    speeds: dict[Resident, float],
    options: argparse.Namespace,
) -> dict[str, tuple[int, list[int]]]:
    """Fill in the scores, and return what the referee needs."""
    answers = {}
    for resident in list(speeds) * options.rounds:
        speed = speeds[resident] * race.cores
        whole = corpus.nbytes <= speed * options.seconds and not CONTENDERS[resident.name].is_slow
        stride = 1 if whole else corpus.stride_for(speed * PART_SECONDS)
        job = (tokenizer, corpus.file, stride, race.job, race.cores, options.batch_size)
        try:
            result = resident.ask("measure", *job)
        except ContenderError as error:
            note(f"{resident.name} failed: {error}")
            continue
        score = race.scores.setdefault(resident.name, Score(0.0, None, stride))
        score.first = max(score.first, result["bytes"] / MB / result["first"])
        if result["second"]:
            score.second = max(score.second or 0.0, result["bytes"] / MB / result["second"])
        answers[resident.name] = stride, result["digests"]
    return answers


def main() -> None:
    options = parse_arguments()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        corpora = [stage(p, folder / f"{n}.arrow", options) for n, p in enumerate(options.corpora)]
        versions = start_residents(options, stack)
        races = [
            race
            for tokenizer in options.tokenizers
            for race in race_tokenizer(tokenizer, corpora, list(versions), options)
        ]
    print_report(races)
    if options.json:
        results = {
            "version": 1,
            "contenders": {resident.name: version for resident, version in versions.items()},
            "races": [asdict(race) | {"ratios": race.ratios(races)} for race in races],
        }
        options.json.write_text(json.dumps(results, indent=1))
    ours = [race.scores.get(OURS) for race in races if OURS in options.contenders]
    if any(score is None or score.wrong for score in ours):
        sys.exit("hfplug failed, or gave wrong ids.")


if __name__ == "__main__":
    main()
