"""Folders with a manifest of version 2 or 3 stay finished or resume, and can be mixed.

`python -m tests.compat.test_folders_v2 DIR` writes those that DIR lacks. Change no stored one.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import datasets
import pytest

import hfplug
from hfplug.corpus.write.stored import open_output
from hfplug.errors import OutputError
from tests.compat import cases

V2, V3 = (Path(__file__).parent / version / "folders" for version in ("v2", "v3"))
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
SHUFFLED = {"shuffle": True, "seed": 7, "validation": 0.4}
FOLDERS = {
    "blocks-half": {"format": "nanogpt", "block_size": 7},
    "kept": {"keep": ["kind"]},
    "labels": {"column": "messages", "return_labels": True, "append_eos": True},
    "labels-blocks": {"column": "messages", "return_labels": True, "block_size": 64},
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
@pytest.mark.parametrize("stored", [V2, V3], ids=["v2", "v3"])
def test_a_folder_ends_with_the_rows_of_a_new_run(stored, name, tmp_path):
    folder = shutil.copytree(stored / name, tmp_path / "stored")
    output = tokenize(
        name, folder, **{"rank": 1, "world_size": 2} if name == "shuffled-half" else {}
    )
    assert (output.complete, output.documents) == (True, len(cases.TEXTS))
    assert bool(output.written) == name.endswith("half")
    # Version 2 dropped each shard's tail, and cut through chats.
    is_as_stored = stored == V2 and name.endswith("blocks")
    expected = stored / name if is_as_stored else tokenize(name, tmp_path / "new").folder
    assert rows_of(folder) == rows_of(expected) != []


@pytest.mark.parametrize("name", [name for name in FOLDERS if not name.endswith("half")])
@pytest.mark.parametrize("stored", [V2, V3], ids=["v2", "v3"])
def test_a_folder_is_mixed_or_says_why_not(stored, name, tmp_path):
    def mixed(folder, to):
        return sorted(
            row[1:] for row in rows_of(hfplug.mix(folder, tmp_path / to, workers=1).folder)
        )

    if stored == V2 and name.endswith("blocks"):
        with pytest.raises(OutputError, match="where its documents end"):
            mixed(stored / name, "a")
    else:
        assert (
            mixed(stored / name, "a") == mixed(tokenize(name, tmp_path / "new").folder, "b") != []
        )


def test_labels_of_version_2_are_replaced_and_never_added_to(tmp_path):
    folder = shutil.copytree(V2 / "labels-blocks", tmp_path / "stored")
    (folder / "shard-000001.parquet").unlink()
    with pytest.raises(OutputError, match="labels followed other rules"):
        tokenize("labels-blocks", folder)
    assert tokenize("labels-blocks", folder, overwrite=True).dropped == 0


if __name__ == "__main__":
    for name in FOLDERS:
        if not (path := Path(sys.argv[1], name)).exists():
            tokenize(name, path, world_size=2 if name.endswith("half") else 1)
