"""Set BPE and greedy encoding as their definitions state them, with no thought for speed."""

from collections import Counter
from itertools import combinations


def atoms_of(record, bins):
    return {sum(bins[:dimension]) + cell for dimension, cell in enumerate(record) if cell >= 0}


def train_set_bpe(codes, bins, vocab_size, weights):
    """The merges, and each record's tokens after them."""
    records = [atoms_of(record, bins) for record in codes]
    merges = []
    for token in range(sum(bins), vocab_size):
        counts = Counter()
        for record, weight in zip(records, weights, strict=True):
            counts.update(dict.fromkeys(combinations(sorted(record), 2), weight))
        if not (counts := +counts):
            break
        best = min(counts, key=lambda pair: (-counts[pair], pair))
        merges.append(best)
        records = [held - {*best} | {token} if held >= {*best} else held for held in records]
    return merges, records


def encode_set(record, bins, merges):
    held = atoms_of(record, bins)
    while ranks := [rank for rank, pair in enumerate(merges) if held >= {*pair}]:
        held = held - {*merges[ranks[0]]} | {sum(bins) + ranks[0]}

    def lowest_atom(token):
        return token if token < sum(bins) else min(map(lowest_atom, merges[token - sum(bins)]))

    return sorted(held, key=lowest_atom)


def encode_greedily(piece, vocab, longest=256):
    """Take the longest token that starts the piece, again and again."""
    ids = []
    while piece:
        size = max(n for n in range(1, min(len(piece), longest) + 1) if piece[:n] in vocab)
        ids.append(vocab[piece[:size]])
        piece = piece[size:]
    return ids
