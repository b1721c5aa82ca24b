"""What a folder of release 0.1.0 needs beyond resuming, which tests/compat pins."""

import os

import pytest

from hfplug.errors import OutputError
from tests.compat import cases
from tests.compat.relocation import copy_folder
from tests.corpus.write.readers import contents

TOKENIZER = str(cases.V1 / "tokenizer")


@pytest.fixture
def stored(tmp_path):
    """Copies a stored folder, and gives it with the function that runs its job again."""
    corpus = cases.write_corpus(tmp_path)
    with cases.serving() as server:

        def copy(*names):
            case = cases.Folder(*names)
            out = copy_folder(case, tmp_path / "out", corpus, server)
            return out, lambda **more: cases.tokenize(case, TOKENIZER, out, corpus, server, **more)

        yield copy


@pytest.mark.parametrize("compression", [None, "none"])
def test_a_finished_folder_is_left_as_it_is(stored, compression):
    out, run = stored("file", "parquet", "finished")
    before = contents(out)
    assert run(compression=compression).complete and contents(out) == before


@pytest.mark.parametrize("state", ["half", "finished"])
def test_a_stored_signature_is_removed(stored, state):
    out, run = stored("signed", "nanogpt", state)
    assert b"0123abcd" in b"".join(contents(out).values())
    run(world_size=2)
    assert b"0123abcd" not in b"".join(contents(out).values())


def test_a_web_file_that_is_newer_than_the_output_has_changed(stored):
    out, run = stored("untagged", "nanogpt", "finished")
    os.utime(out / "__hfplug__/manifest.json", (1.6e9, 1.6e9))
    with pytest.raises(OutputError, match="corpus.jsonl has changed"):
        run()
