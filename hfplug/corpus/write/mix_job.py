"""The plan step of `mix`: draw documents by their lengths alone, from each source's index.

Each piece of a source is then a task, which passes its drawn documents on to be shuffled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.corpus.plan.plan import digest_of
from hfplug.corpus.read import redact_url
from hfplug.corpus.write.encoder import LengthLimit
from hfplug.corpus.write.held_out import HeldOut
from hfplug.corpus.write.job import ConflictError, Job, Producer, Resumption, Task, TaskRunner
from hfplug.corpus.write.labels import count_unlabeled, require_labels
from hfplug.corpus.write.manifest import Increment, Manifest, ShardInfo
from hfplug.corpus.write.options import OutputOptions
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.stored import Piece, StoredOutput
from hfplug.corpus.write.tokens import Flags, TokenBatch
from hfplug.errors import OutputError
from hfplug.parallel.tasks.progress import report_progress

BYTES_A_TOKEN = 4  # of text, about; so `target_bytes` gives shards like those of `tokenize`
# In place of the length of a document that is not drawn:
_TOO_LONG = -1
_HELD_OUT_ELSEWHERE = -2


@dataclass(frozen=True)
class _Draw:
    """What a mix takes of one piece: every document `epochs` times, and some of them once more."""

    piece: Piece
    epochs: int
    once_more: bytes  # a bit for each document
    never: bytes  # likewise
    eos_id: int | None  # to append


@dataclass(frozen=True)
class Pool:
    """A source's documents, by the lengths that they will have."""

    output: StoredOutput
    eos_id: int | None  # to append
    pieces: list[Piece]
    lengths: list[Int64s]  # negative for a document that is not drawn

    @classmethod
    def of(
        cls,
        output: StoredOutput,
        eos_id: int | None,
        asked: OutputOptions,
        held_out: HeldOut,
        runner: TaskRunner,
    ) -> "Pool":
        eos_id = eos_id if output.manifest.options["eos_id"] is None else None
        pieces = [_keeping(piece, asked.keep) for piece in output.pieces()]
        if all(piece.index_file and not held_out.concerns(piece) for piece in pieces):
            runner = replace(runner, executor="local", workers=1)  # quicker than starting workers
        total = sum(piece.tokens for piece in pieces)
        work = partial(_lengths, eos_id, asked.limit, held_out)
        return cls(output, eos_id, pieces, runner.run("Measuring", total, work, pieces))

    def tokens(self, *, held_out: bool = False) -> int:
        pairs = zip(self.pieces, self.lengths, strict=True)
        return sum(int(own[own > 0].sum()) for piece, own in pairs if piece.held_out == held_out)

    def draw(self, quota: int, random: np.random.PCG64) -> tuple[list[Task], dict[str, Any]]:
        """The tasks that give about `quota` training tokens, and the source's manifest entry."""
        training = [own for p, own in zip(self.pieces, self.lengths, strict=True) if not p.held_out]
        lengths, available = np.concatenate([np.zeros(0, np.int64), *training]), self.tokens()
        epochs, rest = divmod(quota, available)
        chosen = _sample(lengths, rest, random)
        tasks, start = [], 0
        for piece, own in zip(self.pieces, self.lengths, strict=True):
            times = 1 if piece.held_out else epochs
            bits = (
                np.zeros(len(own), np.bool_) if piece.held_out else chosen[start : start + len(own)]
            )
            start += len(own)
            if times or bits.any():
                draw = _Draw(
                    piece, times, _packed(bits), _packed(own == _HELD_OUT_ELSEWHERE), self.eos_id
                )
                tasks.append(Task("", piece.tokens * BYTES_A_TOKEN * max(times, 1), draw))
        tokens = epochs * available + int(lengths[chosen].sum())
        manifest = self.output.manifest
        contents = [[(n, f.xxh128) for n, f in s.all_files.items()] for s in manifest.shards]
        return tasks, {
            "name": redact_url(str(self.output.storage)),
            "identity": digest_of(contents),
            "quota": quota,
            "documents": epochs * int((lengths >= 0).sum()) + int(chosen.sum()),
            "tokens": tokens,
            "epochs": tokens / available,
            "validation_tokens": self.tokens(held_out=True),
            "held_out_elsewhere": int((lengths == _HELD_OUT_ELSEWHERE).sum()),
        }


def _packed(flags: Flags) -> bytes:
    return np.packbits(flags).tobytes()


def _unpacked(bits: bytes) -> Flags:
    return np.unpackbits(np.frombuffer(bits, np.uint8)).view(np.bool_)


def _keeping(piece: Piece, keep: Sequence[str]) -> Piece:
    options = replace(piece.layout.options, keep=tuple(keep))
    return replace(piece, layout=replace(piece.layout, options=options))


def _lengths(
    eos_id: int | None, limit: LengthLimit | None, held_out: HeldOut, piece: Piece
) -> Int64s:
    index = piece.index()
    lengths = index.lengths + (0 if eos_id is None else index.last_ids != eos_id)
    if held_out.concerns(piece):
        lengths[held_out.found_in(piece)] = _HELD_OUT_ELSEWHERE
    report_progress(piece.tokens)
    if limit is None or limit.overflow == "split" or lengths.max() <= limit.length:
        return lengths
    if limit.overflow == "error":
        place = piece.storage.location(piece.name)
        raise OutputError(f"A chat in {place} {limit.explain(int(lengths.max()))}.")
    instead = _TOO_LONG if limit.overflow == "drop" else limit.length
    return np.where(lengths > limit.length, instead, lengths)


def _sample(lengths: Int64s, tokens: int, random: np.random.PCG64) -> Flags:
    """Documents in a random order, as far as their sum comes nearest to `tokens`."""
    chosen = np.zeros(len(lengths), np.bool_)
    if tokens:
        order = np.argsort(random.random_raw(len(lengths)), kind="stable")
        sums = lengths[order]
        np.cumsum(np.maximum(sums, 0, out=sums), out=sums)
        count = int(sums.searchsorted(tokens))
        below = sums[count - 1] if count else 0
        chosen[order[: count + int(sums[count] - tokens <= tokens - below)]] = True
    return chosen & (lengths >= 0)


def quotas_of(
    pools: list[Pool], weights: list[float | None], tokens: int | None, max_epochs: Fraction
) -> list[int]:
    """The training tokens to draw from each source."""
    sizes = [pool.tokens() for pool in pools]
    for pool in (pool for pool, size in zip(pools, sizes, strict=True) if not size):
        raise OutputError(f"{pool.output.storage} has no tokens for training. Leave it out.")
    shares = [Fraction(weight or size) for weight, size in zip(weights, sizes, strict=True)]
    shares = [share / sum(shares) for share in shares]
    most, scarce = min((size * max_epochs / shares[n], n) for n, size in enumerate(sizes))
    if tokens is not None and round(tokens * shares[scarce]) > sizes[scarce] * max_epochs:
        needed = round(tokens * shares[scarce])
        raise OutputError(
            f"{pools[scarce].output.storage} is too small: it has {sizes[scarce]:,} tokens, and "
            f"its share is {needed:,}, or {needed / sizes[scarce]:.3g} epochs. Raise "
            f"`max_epochs=`, lower its weight, or give `tokens=` of at most {int(most):,}."
        )
    wanted = (round((tokens or most) * share) for share in shares)
    return [min(quota, int(size * max_epochs)) for quota, size in zip(wanted, sizes, strict=True)]


@dataclass
class MixJob(Job):
    manifest: Manifest
    draws: list[Task]
    limit: LengthLimit | None

    label = "Mixing"

    def start(self) -> Manifest:
        return self.manifest

    def resume(self, stored: Manifest, storage: Storage) -> Resumption:
        if cause := self.manifest.difference(stored):
            raise ConflictError(cause)
        if stored.increments != self.manifest.increments:
            raise ConflictError("other sources, other weights or another number of tokens")
        return Resumption(stored)

    def tasks(self, increment: Increment) -> list[Task]:
        return self.draws

    def producer(self, manifest: Manifest) -> Producer:
        return partial(_drawn, self.limit, "validation" in manifest.options)

    def check_finished(
        self, manifest: Manifest, increment: Increment, shards: dict[int, ShardInfo]
    ) -> None:
        require_labels(shards.values())


def _drawn(
    limit: LengthLimit | None, has_validation: bool, draw: _Draw, shard: ShardInfo
) -> Iterator[TokenBatch]:
    once_more, start = _unpacked(draw.once_more), 0
    is_drawn = ~_unpacked(draw.never) if draw.epochs else once_more
    for stored in draw.piece.read():
        rows = slice(start, start := start + len(stored.rows))
        batch, own = stored.where(is_drawn[rows]), once_more[rows][is_drawn[rows]]
        if draw.eos_id is not None:
            batch = batch.ending_with(draw.eos_id)
        if has_validation:
            batch = replace(batch, held_out=np.full(len(own), draw.piece.held_out))
        for copy in [batch] * draw.epochs + ([batch.where(own)] if own.any() else []):
            if len((fitted := limit.apply(copy, shard) if limit else copy).rows):
                yield count_unlabeled(fitted, shard)
        report_progress(len(stored.rows.ids) * BYTES_A_TOKEN * max(draw.epochs, 1))
