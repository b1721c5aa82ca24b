"""The first release saw no sizes under a web server's glob, so it cut such files elsewhere.

`python -m tests.compat.test_folders_of_globs DIR` wrote the stored folders, with that release.
"""

import re
import shutil
import sys
from pathlib import Path

import hfplug
from tests.compat import cases
from tests.corpus.write.readers import read_folder, snapshot

STATES = {"finished": 1, "half": 2}  # with the number of ranks, of which the first has run


def tokenize(server, folder, **more):
    tok = hfplug.Tokenizer.from_pretrained(cases.V1 / "tokenizer")
    options = {"format": "megatron", "min_shards": 3, "workers": 1, "progress": False} | more
    return hfplug.tokenize(f"{server}/listed/*.jsonl", tok, folder, **options)


def copied(state, folder, server):
    shutil.copytree(cases.V1 / "folders" / f"glob-megatron-{state}", folder)
    manifest = folder / "__hfplug__/manifest.json"
    manifest.write_text(re.sub(r"http://127.0.0.1:\d+", server, manifest.read_text()))
    return folder


def test_a_half_folder_resumes_with_each_document_once(tmp_path, server, ids):
    folder = copied("half", tmp_path / "tokens", server)
    assert tokenize(server, folder).written == 1
    assert read_folder(folder, "megatron") == [[*row, 1] for row in ids * len(cases.LISTED)]


def test_a_finished_folder_is_kept_or_mended(tmp_path, server):
    folder = copied("finished", tmp_path / "tokens", server)
    before, rows = snapshot(folder), read_folder(folder, "megatron")
    assert tokenize(server, folder).complete and snapshot(folder) == before
    (folder / "shard-000001.bin").unlink()
    assert tokenize(server, folder).written == 1
    assert read_folder(folder, "megatron") == rows


if __name__ == "__main__":
    with cases.serving() as address:
        for name, ranks in STATES.items():
            tokenize(address, Path(sys.argv[1], f"glob-megatron-{name}"), world_size=ranks)
