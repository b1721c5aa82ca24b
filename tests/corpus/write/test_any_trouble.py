"""Kills, failed uploads, new files and moves, mixed at random."""

import json
import random
import shutil
from functools import partial
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

import hfplug
from tests.corpus.write.corpora import numbers_in, save_numbers
from tests.corpus.write.killing import killed_at
from tests.corpus.write.readers import READERS, SUFFIXES

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


class UnreliableStore(LocalFileSystem):
    """On disk, so that it outlives a killed run. A failed upload leaves a part of its file."""

    protocol = "unreliable"
    fails = staticmethod(lambda: False)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("unreliable://"))

    def put_file(self, path, target, **options):
        if self.fails():
            Path(target).write_bytes(Path(path).read_bytes()[:7])
            raise ConnectionResetError("the upload failed")
        super().put_file(path, target, **options)


fsspec.register_implementation("unreliable", UnreliableStore, clobber=True)


@pytest.mark.parametrize("seed", range(8))
def test_every_ending_has_each_document_once(tiny, tmp_path, out, seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # a killed run leaves its scratch folder
    format = chance.choice(list(READERS))
    options = {
        "format": format,
        "merge": chance.random() < 0.4,
        "shuffle": chance.random() < 0.5,
        "validation": chance.choice([0, 0.3]),
        "block_size": chance.choice([None, 8]),  # two documents
    }
    target = f"unreliable://{out}" if seed % 2 else out
    data, files, foreign = tmp_path / "data", 0, set()
    out.mkdir()
    run = partial(hfplug.tokenize, tok=tiny, output=target, eos_token="$", min_shards=2, workers=1)

    def attempt(**more):
        UnreliableStore.fails = staticmethod(lambda: chance.random() < 0.03)
        try:
            run(data, update=True, **options, **more)
        except OSError as error:
            assert "the upload failed" in str(error)

    def check():
        """Whenever no marker warns a loader, the folder has just what its manifest lists."""
        assert all((out / name).read_text() == "mine" for name in foreign)
        paths = [p for p in sorted(out.glob("*" + SUFFIXES[format])) if p.name not in foreign]
        if not paths or any("UNFINISHED" in path.name for path in paths):
            return None
        manifest = json.loads((out / "__hfplug__/manifest.json").read_bytes())
        ids = [each for path in paths for row in READERS[format](path) for each in row]
        found = numbers_in(ids[at : at + 4] for at in range(0, len(ids), 4))
        assert manifest["complete"] and len(found) == len(set(found))
        assert set(found) <= set(range(100, 100 + 15 * len(manifest["sources"])))
        assert len(found) + manifest["dropped"] // 4 == 15 * len(manifest["sources"])
        assert manifest["dropped"] <= 4 * bool(options["block_size"]) * (
            1 + bool(options["validation"])
        )
        return len(manifest["sources"])

    for step in range(8):
        if not files or chance.random() < 0.4:
            numbers = range(100 + 15 * files, 115 + 15 * files)
            save_numbers(data / f"{chance.random()}.jsonl", numbers)
            files += 1
        if chance.random() < 0.3:
            data = Path(chance.choice([shutil.move, shutil.copytree])(data, tmp_path / str(step)))
        foreign.add(name := chance.choice(["notes.txt", "shard-1.bin", "all.parquet", "val.npy"]))
        (out / name).write_text("mine")
        world_size = chance.randint(1, 2)
        ranks = {"world_size": world_size, "rank": chance.randrange(world_size)}
        killed_at(chance.randrange(70), partial(attempt, **ranks))
        check()
    assert run(data, update=True, **options).complete and check() == files
