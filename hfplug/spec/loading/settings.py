"""Read the files beside a tokenizer.json as transformers does, without importing it."""

from dataclasses import replace
from typing import Any

from hfplug.errors import TokenizerFileError
from hfplug.spec.document import Json, is_byte_level, parse
from hfplug.spec.loading.bos_eos import with_bos_and_eos
from hfplug.spec.loading.classes import class_name, tokenizer_class
from hfplug.spec.loading.config import Config, make_config
from hfplug.spec.loading.files import TEMPLATE_FILE, Folder, read_file
from hfplug.spec.loading.overrides import (
    STANDARD_TOKENS,
    SpecialTokens,
    changes_ids,
    content_of,
    with_added_tokens,
    with_options,
)
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import with_head_and_tokens

EXACT_SCORES = "hfplug_exact_scores"  # Unigram's, which `tokenizers` would round on reading
_EXTRA, _OLD_EXTRA = "extra_special_tokens", "additional_special_tokens"
_SPECIFIC = "model_specific_special_tokens"
_FOR_ANY_CLASS = ("add_bos_token", "add_eos_token", "fix_mistral_regex")


def read_json(folder: Folder, name: str) -> Json:
    """The object in a file, which is empty if there is no such file."""
    if (path := folder.find(name)) is None:
        return {}
    text = read_file(path)
    try:
        return dict(parse(text))
    except (ValueError, TypeError) as error:
        raise damaged(path, error) from None


def damaged(what: object, error: Exception) -> TokenizerFileError:
    return TokenizerFileError(
        f"{what} is damaged: {error!r}. Download or save it again, or load the tokenizer.json "
        "alone with Tokenizer.from_file."
    )


def apply_settings(
    source: Source, head: Json, folder: Folder, stated: Json, repo: str = ""
) -> tuple[Source, Config]:
    """`stated` is the tokenizer_config.json. A source that it does not change keeps its bytes."""
    if stated.get(EXACT_SCORES):
        source = replace(source, live=True)
    model = read_json(folder, "config.json")
    cls = tokenizer_class(stated, model, is_byte_level(head), repo)
    settings = _normalized(stated)
    if "added_tokens_decoder" not in settings:  # saved by a transformers that had three files
        _merge_token_map(settings, read_json(folder, "special_tokens_map.json"))
        settings["added_tokens_decoder"] = _old_added_tokens(folder, settings, head)
    settings["chat_template"] = _chat_template(folder) or settings.get("chat_template")

    # From the weakest to the strongest: a stored padding token, the class, stored sides, settings.
    padding, truncation = head.get("padding") or {}, head.get("truncation") or {}
    sides = {"padding_side": padding, "truncation_side": truncation}
    sides = {
        key: stored["direction"].lower() for key, stored in sides.items() if "direction" in stored
    }
    settings = {"pad_token": padding.get("pad_token")} | cls.defaults | sides | settings

    special = _special_tokens(settings)
    changed = with_options(head, {key: settings[key] for key in cls.options if key in settings})
    listed = {int(id): token for id, token in settings["added_tokens_decoder"].items()}
    changed["added_tokens"] = with_added_tokens(head, listed, special, cls.rebuilds)
    if changed != {"added_tokens": []} | head:
        file_digest = "" if changes_ids(head, changed) else source.digest
        source = replace(with_head_and_tokens(source, changed), file_digest=file_digest)
    named = {name: content_of(token) for name, token in special.named.items()}
    source = with_bos_and_eos(source, head, class_name(stated, model), settings, named)
    followed = [*cls.options, *cls.switches, *cls.languages, *_FOR_ANY_CLASS]
    source = replace(
        source,
        split_special_tokens=bool(settings.get("split_special_tokens")),
        class_settings={"tokenizer_class": cls.name}
        | {key: settings[key] for key in followed if key in settings},
    )
    return source, make_config(settings, named, list(map(content_of, special.extra)))


def _normalized(stated: Json) -> Json:
    """With today's names, and with the tokens that only some models have gathered."""
    settings = stated.copy()
    settings.pop("pad_token_type_id", None)  # transformers takes it from the class alone
    settings.setdefault("model_max_length", settings.get("max_len"))
    if _OLD_EXTRA in settings and not settings.get(_EXTRA):
        settings[_EXTRA] = settings.pop(_OLD_EXTRA)
    specific = {
        key: settings.pop(key)
        for key, value in stated.items()
        if key.endswith("_token") and key not in STANDARD_TOKENS and isinstance(value, str)
    }
    if isinstance(settings.get(_EXTRA), dict):
        specific |= settings.pop(_EXTRA)
    return settings | {_SPECIFIC: specific or settings.get(_SPECIFIC) or {}}


def _merge_token_map(settings: Json, token_map: Json) -> None:
    def special(token: Any) -> Any:
        return token | {"special": True} if isinstance(token, dict) else token

    for key, value in token_map.items():
        if key == _EXTRA and isinstance(value, dict):
            settings.pop(_EXTRA, None)
            settings[_SPECIFIC] = settings[_SPECIFIC] | value
        elif key == _EXTRA and isinstance(value, list):
            settings[_EXTRA] = [*(settings.get(_EXTRA) or ()), *map(special, value)]
        else:
            settings[key] = list(map(special, value)) if isinstance(value, list) else special(value)


def _old_added_tokens(folder: Folder, settings: Json, head: Json) -> dict[int, Json]:
    stated = [*map(settings.get, STANDARD_TOKENS), *(settings.get(_EXTRA) or ())]
    special = {content_of(token) for token in stated if token}
    tokens = {
        id: {"content": content, "special": content in special}
        for content, id in read_json(folder, "added_tokens.json").items()
    }
    return tokens | {token["id"]: token for token in head.get("added_tokens", ())}


def _special_tokens(settings: Json) -> SpecialTokens:
    names = [*STANDARD_TOKENS, *(key for key in settings if key.endswith("_token"))]
    named = {name: settings[name] for name in names if isinstance(settings.get(name), str | dict)}
    extra = settings.get(_EXTRA, settings.get(_OLD_EXTRA)) or []
    return SpecialTokens(named | settings[_SPECIFIC], list(extra))


def _chat_template(folder: Folder) -> str | dict[str, str]:
    files = {"default": TEMPLATE_FILE}
    files |= {file.partition("/")[2].removesuffix(".jinja"): file for file in folder.templates()}
    templates = {
        name: read_file(path).decode().replace("\r\n", "\n").replace("\r", "\n")
        for name, file in files.items()
        if (path := folder.find(file))
    }
    return templates["default"] if list(templates) == ["default"] else templates
