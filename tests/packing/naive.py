"""Packing, one sequence at a time."""


def sequences(rows, block_size, overflow):
    if overflow == "split":
        return [row[at : at + block_size] for row in rows for at in range(0, len(row), block_size)]
    if overflow == "truncate":
        return [row[:block_size] for row in rows if row]
    return [row for row in rows if 0 < len(row) <= block_size]


def best_fit(rows, block_size, overflow="split"):
    """Blocks as lists of sequences: the longest first, each into the fullest block with room."""
    blocks = []
    for sequence in sorted(sequences(rows, block_size, overflow), key=len, reverse=True):
        with_room = [block for block in blocks if size(block) + len(sequence) <= block_size]
        if with_room:
            max(with_room, key=size).append(sequence)
        else:
            blocks.append([sequence])
    return blocks


def concatenate(rows, block_size, overflow="split"):
    blocks = []
    for row in rows if overflow == "split" else sequences(rows, block_size, overflow):
        while row:
            if not blocks or size(blocks[-1]) == block_size:
                blocks.append([])
            room = block_size - size(blocks[-1])
            blocks[-1].append(row[:room])
            row = row[room:]
    return blocks


def size(block):
    return sum(map(len, block))
