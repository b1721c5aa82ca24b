"""Write a tokenizer.json, and warn of what such a file cannot hold."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from hfplug.spec.loading.files import TOKENIZER_FILE
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import read_vocabulary


def save_source(source: Source, path: str | Path) -> None:
    file = Path(path).expanduser()
    if file.is_dir() or not os.path.basename(path):
        file /= TOKENIZER_FILE
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(source.text)
    if lost := _lost_in_a_file(source):
        warnings.warn(
            f"{file} may give other ids than this tokenizer, since a tokenizer.json cannot keep "
            f"{lost}. To keep the ids, pickle the Tokenizer.",
            stacklevel=3,
        )


def _lost_in_a_file(source: Source) -> str | None:
    if source.split_special_tokens:
        return "split_special_tokens"
    if source.live and (added := source.added_tokens()):
        read_back = read_vocabulary(replace(source, live=False)).ids
        for token in added:
            if read_back.get(token["content"], token["id"]) != token["id"]:
                return f"the id {token['id']} of {token['content']!r}"
    return None
