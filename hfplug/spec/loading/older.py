"""Have transformers convert a tokenizer that was saved without a tokenizer.json."""

import codecs
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec import installed
from hfplug.spec.loading.files import SETTINGS_FILE, TOKENIZER_FILE, Folder, Location, read_file
from hfplug.spec.loading.settings import read_json

# Each file of a vocabulary, and the most common class that reads it.
OLDER_FILES = {
    "vocab.txt": "BertTokenizer",
    "merges.txt": "GPT2Tokenizer",
    "tokenizer.model": "LlamaTokenizer",
    "spiece.model": "T5Tokenizer",
    "sentencepiece.bpe.model": "XLMRobertaTokenizer",
    "spm.model": "DebertaV2Tokenizer",
    "sentencepiece.model": "RemBertTokenizer",
    "vocab.json": "GPT2Tokenizer",
}


def load_older(location: Location, folder: Folder) -> Any:
    """A tokenizer of transformers that is backed by `tokenizers`."""
    files = [path for name in OLDER_FILES if (path := folder.find(name))]
    if not files:
        raise FileNotFoundError(
            f"{location} has no {TOKENIZER_FILE}, nor any of {', '.join(OLDER_FILES)}. "
            "Check the name, the revision and the subfolder. For a tokenizer in another form, load "
            "it with transformers, and pass that to Tokenizer.from_hf."
        )
    _check_files(location, files)
    _require_packages(location, files[0])
    _require_class(location, folder, files[0].name)
    try:
        tokenizer = location.auto_tokenizer()
    except Exception as error:  # each converter fails in its own way
        names = " and ".join(path.name for path in files)
        raise TokenizerFileError(
            f"transformers cannot convert {location}, which has {names}.\n{error}"
        ) from error
    name = type(tokenizer).__name__
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UnsupportedError(
            f"{location} has no {TOKENIZER_FILE}, and transformers cannot make one for a {name}, "
            "which is written in Python. Use that class as it is."
        )
    # Given none of its own files, a class makes up a vocabulary of its special tokens and a "▁".
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) < 2:
        raise TokenizerFileError(
            f"{location} has {files[0].name}, but its settings name {name}, which reads "
            f"{' and '.join(tokenizer.vocab_files_names.values())}. Add those, or correct the "
            "settings."
        )
    return tokenizer


def _check_files(location: Location, files: list[Path]) -> None:
    """Name the faults that transformers would misread, or blame on something else."""
    for path in files:
        if not read_file(path):
            raise TokenizerFileError(f"{path} is empty. Download or save it again.")
        if path.read_bytes().startswith(codecs.BOM_UTF8):
            raise TokenizerFileError(
                f"{path} starts with a byte order mark, which transformers would take for part of "
                "a token. Save it as UTF-8 without one."
            )
    if [path.name for path in files] == ["merges.txt"]:
        raise TokenizerFileError(f"{location} has merges.txt, but not its vocab.json. Add that.")
    if [path.name for path in files] == ["vocab.json"]:
        raise TokenizerFileError(f"{location} has vocab.json, and BPE also needs its merges.txt.")


def _require_class(location: Location, folder: Folder, file: str) -> None:
    """A vocabulary does not say how texts are normalized and split, so a guess gives wrong ids."""
    stated = read_json(folder, SETTINGS_FILE) | read_json(folder, "config.json")
    needs_none = file == "tokenizer.model" and not installed.has_transformers_4()
    if not needs_none and not stated.keys() & {"tokenizer_class", "model_type"}:
        case = ', "do_lower_case": false' if file == "vocab.txt" else ""
        raise TokenizerFileError(
            f"{location} has {file}, but no file names the class that reads it, and each class "
            f"gives other ids. State it in a {SETTINGS_FILE} there, as in "
            f'{{"tokenizer_class": "{OLDER_FILES[file]}"{case}}}.'
        )


def _require_packages(location: Location, file: Path) -> None:
    packages = {"transformers": "transformers"}
    if file.suffix == ".model":
        packages |= {"sentencepiece": "sentencepiece", "protobuf": "google.protobuf"}
    if missing := [name for name, module in packages.items() if not is_installed(module)]:
        raise ImportError(
            f"{location} has {file.name} and no {TOKENIZER_FILE}. To convert it, install what is "
            f"missing: pip install {' '.join(missing)}"
        )


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False
