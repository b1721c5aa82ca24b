"""Load a saved tokenizer: a file, a folder or a hub model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hfplug.errors import TokenizerFileError
from hfplug.spec.document import damage_explained, parse_head
from hfplug.spec.loading import rebuilding
from hfplug.spec.loading.config import Config, named_tokens
from hfplug.spec.loading.files import SETTINGS_FILE, TOKENIZER_FILE, Folder, Location, read_file
from hfplug.spec.loading.live import describe, prepare_for_copying
from hfplug.spec.loading.older import OLDER_FILES, is_installed, load_older
from hfplug.spec.loading.settings import apply_settings, damaged, read_json
from hfplug.spec.source import Source

# As in tokenizer.4.0.0.json. transformers passes over those for a release later than its own.
_VERSIONED_FILE = re.compile(r"tokenizer\.[0-5](?:\.\d+)*\.json")


def load(location: Location) -> tuple[Source, Config]:
    """The tokenizer with every setting that its files state."""
    source, config = load_files(location)
    if not source.class_settings:
        return source, config
    if setting := rebuilding.setting_for_transformers(source):
        return _from_transformers(location, source, setting)
    with named_in_errors(location), damage_explained():
        source = rebuilding.with_stated_pipeline(source)
    return replace(source, fill_token=named_tokens(config).get("fill_token", "")), config


def load_files(location: Location) -> tuple[Source, Config]:
    """The pipeline of the tokenizer.json, with the tokens and single fields that settings give."""
    if location.is_file:
        return _bare_file(location), {}
    folder = _folder(location)
    if (path := folder.find(TOKENIZER_FILE)) is None:
        converted = load_older(location, folder)
        prepare_for_copying(converted)
        return describe(converted)
    stated = read_json(folder, SETTINGS_FILE)
    if versions := _VERSIONED_FILE.findall(str(stated.get("fast_tokenizer_files"))):
        path = folder.find(max(versions)) or path
    source = Source(read_file(path))
    with named_in_errors(path), damage_explained():
        head = parse_head(source.text)
    try:
        return apply_settings(source, head, folder, stated, str(location.name))
    except TokenizerFileError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged(f"One of the settings of {location}", error) from None


@contextmanager
def named_in_errors(file: object) -> Iterator[None]:
    try:
        yield
    except TokenizerFileError as error:
        raise TokenizerFileError(f"Cannot load {file}: {error}") from None


def _from_transformers(location: Location, files: Source, setting: str) -> tuple[Source, Config]:
    if not is_installed("transformers"):
        raise ImportError(
            f"{location} states {setting}, which takes transformers to follow: pip install "
            f"transformers. Or load its {TOKENIZER_FILE} alone with Tokenizer.from_file."
        )
    tokenizer = location.auto_tokenizer()
    prepare_for_copying(tokenizer)
    source, config = describe(tokenizer)
    return replace(source, class_settings=files.class_settings), config


def _folder(location: Location) -> Folder:
    if (path := Path(location.name).expanduser()).is_dir():
        return Folder(path / location.subfolder)
    from hfplug.spec.loading.hub import HubFolder

    return HubFolder(location)


def _bare_file(location: Location) -> Source:
    path = Path(location.name).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"There is no tokenizer at {path}. Pass the path of a {TOKENIZER_FILE}, or give "
            "Tokenizer.from_pretrained a folder or a hub name such as 'openai-community/gpt2'."
        )
    if location.subfolder:
        raise ValueError(f"{path} is a file, so it has no subfolder {location.subfolder!r}.")
    text = read_file(path)
    if b'"added_tokens"' not in text:
        if path.name in (*OLDER_FILES, SETTINGS_FILE):
            raise TokenizerFileError(f"{path} is only part of a tokenizer. Pass its folder.")
        if path.suffix == ".model":
            raise TokenizerFileError(
                f"{path} is not a {TOKENIZER_FILE}. If it is a SentencePiece model, put it in a "
                "folder as tokenizer.model, and pass the folder."
            )
    return Source(text)
