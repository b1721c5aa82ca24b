"""Write a tokenizer's files, so that loading them gives the same ids."""

import json
import os
import uuid
from dataclasses import replace
from pathlib import Path

from hfplug.spec.document import Json, parse, parse_head, parse_model_options
from hfplug.spec.loading.config import Config, chat_templates, named_tokens
from hfplug.spec.loading.files import (
    SETTINGS_FILE,
    TEMPLATE_FILE,
    TEMPLATES_FOLDER,
    TOKENIZER_FILE,
    Folder,
)
from hfplug.spec.loading.overrides import STANDARD_TOKENS
from hfplug.spec.loading.settings import EXACT_SCORES, apply_settings, read_json
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import read_vocabulary


def save_tokenizer(source: Source, config: Config, path: str | Path) -> None:
    _check_added_ids(source)
    target = Path(path).expanduser()
    if target.is_dir() or not os.path.basename(path):
        for name, text in _settings_files(source, config, Folder(target)).items():
            replace_file(target / name, text.encode())
        target /= TOKENIZER_FILE
    elif source.split_special_tokens:
        raise ValueError(
            f"A {TOKENIZER_FILE} alone cannot keep split_special_tokens, so it would give other "
            "ids. Save to a folder, or to a path that ends with a slash."
        )
    elif _reading_rounds_scores(source):
        raise ValueError(
            f"A {TOKENIZER_FILE} alone cannot keep this Unigram model's scores: reading it rounds "
            "them, which changes some ids. Save to a folder, or to a path that ends with a slash."
        )
    replace_file(target, source.text)


def replace_file(path: Path, data: bytes) -> None:
    """Write by renaming. The old file may be a link to one that other models share."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _check_added_ids(source: Source) -> None:
    if source.live and (added := source.added_tokens()):
        read_back = read_vocabulary(replace(source, live=False)).ids
        for token in added:
            if read_back.get(token["content"], token["id"]) != token["id"]:
                raise ValueError(
                    f"A {TOKENIZER_FILE} cannot keep the id {token['id']} of "
                    f"{token['content']!r}: reading it would number the added tokens anew. To "
                    "keep the ids, pickle the Tokenizer."
                )


def _reading_rounds_scores(source: Source) -> bool:
    if not source.live or parse_model_options(source.text)["type"] != "Unigram":
        return False
    read_back = parse(replace(source, live=False).reference().model.__getstate__())
    return bool(read_back["vocab"] != parse(source.text)["model"]["vocab"])


def _settings_files(source: Source, config: Config, folder: Folder) -> dict[str, str]:
    """The text of each file of settings, or nothing if those in the folder will do."""
    stated = read_json(folder, SETTINGS_FILE)
    needs_exact = _reading_rounds_scores(source)
    plain = Source(source.text, source.live and not needs_exact)
    found, found_config = apply_settings(plain, parse_head(source.text), folder, stated)
    keeps_ids = found.digest == Source(source.text, source.live, source.split_special_tokens).digest
    if keeps_ids and (not config or (stated and found_config == config)):
        return {}
    if not config and not source.split_special_tokens and (stated or not needs_exact):
        stored = folder.find(TOKENIZER_FILE)
        if stored and stored.read_bytes() == source.text and not needs_exact:
            return {}
        raise ValueError(
            f"{folder.path} holds the settings of another tokenizer, which would change this "
            "one's ids. Save it to another folder."
        )
    settings = _settings(source, config) | ({EXACT_SCORES: True} if needs_exact else {})
    files = {SETTINGS_FILE: json.dumps(settings, indent=2) + "\n"}
    for name, template in chat_templates(config).items():
        file = TEMPLATE_FILE if name == "default" else f"{TEMPLATES_FOLDER}/{Path(name).name}.jinja"
        files[file] = template
    return files


def _settings(source: Source, config: Config) -> Json:
    """A tokenizer_config.json, in the form that transformers 4 and 5 both read."""
    rest: Json = {key: value for key, value in config.items() if not key.endswith("special_tokens")}
    rest.pop("chat_template", None)
    named = {name: token for name, token in named_tokens(config).items() if name.endswith("_token")}
    added = {token.pop("id"): token for token in source.added_tokens()}
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **source.class_settings,
        **dict.fromkeys(STANDARD_TOKENS),  # null, or a class would fill in its default
        **named,
        **rest,
        "additional_special_tokens": config.get("extra_special_tokens", []),
        "split_special_tokens": source.split_special_tokens,
        "added_tokens_decoder": added,  # with this, older files of settings are not read
    }
