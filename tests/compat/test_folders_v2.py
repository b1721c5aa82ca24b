"""Folders with a manifest of version 2 stay finished, or resume.

`python -m tests.compat.test_folders_v2` wrote the stored ones. Add to them, but change none.
"""

import shutil
import tempfile
from pathlib import Path

import datasets
import pytest

import hfplug
from hfplug.corpus.write.stored import open_output
from tests.compat import cases

V2 = Path(__file__).parent / "v2" / "folders"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
SHUFFLED = {"shuffle": True, "seed": 7, "validation": 0.4}
FOLDERS = {
    "kept": {"keep": ["kind"]},
    "labels": {"column": "messages", "return_labels": True, "append_eos": True},
    "shuffled-blocks": {"format": "megatron", "block_size": 4, "merge": True, **SHUFFLED},
    "shuffled-half": {"keep": ["kind"], **SHUFFLED},
    "stream": {"format": "datatrove", "target_bytes": 55, "min_shards": 1},
}


def tokenize(name, folder, **more):
    rows = [row | {"messages": chat} for row, chat in zip(cases.ROWS, cases.CHATS, strict=True)]
    table = datasets.Dataset.from_list(rows).data
    source = iter(rows) if name == "stream" else datasets.Dataset(table, fingerprint="compat")
    options = {"min_shards": 2, "workers": 1, "progress": False} | FOLDERS[name] | more
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(cases.V1 / "tokenizer", Path(scratch, "tokenizer"))
        (copy / "chat_template.jinja").write_text(TEMPLATE)
        tok = hfplug.Tokenizer.from_pretrained(copy)
    return hfplug.tokenize(source, tok, folder, **options)


def rows_of(folder):
    rows = open_output(folder).rows()
    return [(row.file, row.ids.tolist(), row.labels is None or row.labels.tolist()) for row in rows]


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_ends_with_the_rows_of_a_new_run(name, tmp_path):
    folder = shutil.copytree(V2 / name, tmp_path / "stored")
    spills = list(folder.rglob("*.arrow"))
    assert bool(spills) == name.endswith("half")
    output = tokenize(name, folder, **{"rank": 1, "world_size": 2} if spills else {})
    assert (output.complete, output.documents) == (True, len(cases.TEXTS))
    assert output.written == (2 if spills else 0)
    rows, new = rows_of(folder), rows_of(tokenize(name, tmp_path / "new").folder)
    if name == "shuffled-blocks":  # the release dropped each shard's tail
        assert rows == rows_of(V2 / name) and all(row in new for row in rows)
    else:
        assert rows == new
    assert rows


if __name__ == "__main__":
    for name in FOLDERS:
        if not (V2 / name).exists():
            tokenize(name, V2 / name, world_size=2 if name.endswith("half") else 1)
