"""Read each format back as lists of ids, in the plainest way."""

import struct
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq


def read_parquet(path):
    return pq.read_table(path)["input_ids"].to_pylist()


def read_megatron(path):
    index = path.with_suffix(".idx").read_bytes()
    magic, version, code, count, documents = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, documents) == (b"MMIDIDX\0\0", 1, count + 1)
    lengths = np.frombuffer(index, "<i4", count, 34)
    offsets = np.frombuffer(index, "<i8", count, 34 + 4 * count)
    assert np.frombuffer(index, "<i8", offset=34 + 12 * count).tolist() == list(range(documents))
    data, dtype = path.read_bytes(), {8: "<u2", 4: "<i4"}[code]
    return [np.frombuffer(data, dtype, *row).tolist() for row in zip(lengths, offsets, strict=True)]


def read_datatrove(path):
    header, tokens, _ = path.with_suffix(".ds.metadata").read_text().split("\n")
    ids = np.fromfile(path, "<u" + header.split("|")[1]).tolist()
    assert len(ids) == int(tokens)
    ends = np.fromfile(path.with_suffix(".ds.index"), "<u8").tolist()
    return [ids[start:end] for start, end in pairwise([0, *ends])]


def read_flat(path, format):
    """The ids of a nanogpt or llmc file of 2-byte ids."""
    if format == "nanogpt":
        return np.fromfile(path, "<u2").tolist()
    header, ids = np.fromfile(path, "<i4", 256), np.fromfile(path, "<u2", offset=1024)
    assert header.tolist() == [20240520, 1, len(ids), *[0] * 253]
    return ids.tolist()


READERS = {"parquet": read_parquet, "megatron": read_megatron, "datatrove": read_datatrove}
FLAT = ("nanogpt", "llmc")
SUFFIXES = {"parquet": ".parquet", "datatrove": ".ds"} | dict.fromkeys(("megatron", *FLAT), ".bin")
FORMATS = list(SUFFIXES)


def read_folder(folder, format):
    paths = sorted(folder.glob("*" + SUFFIXES[format]))
    return [row for path in paths for row in READERS[format](path)]


def contents(folder):
    """Every file under `folder`, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def data_files(folder):
    """The visible files, but for the markers of an unfinished folder."""
    files = (path for path in folder.iterdir() if path.is_file() and "UNFINISHED" not in path.name)
    return {path.name: path.read_bytes() for path in files}


def snapshot(folder):
    """It differs if a visible file was written again, even with the same bytes."""
    files = (path for path in folder.iterdir() if path.is_file())
    return {p.name: (p.read_bytes(), p.stat().st_ino, p.stat().st_mtime_ns) for p in files}
