"""The pipeline that a class of transformers 5 builds in place of the one in a tokenizer.json.

Plain text takes it where a stated setting asks for it. Chats always do.
"""

from dataclasses import replace

from hfplug.spec import installed
from hfplug.spec.document import (
    Json,
    components,
    compose,
    dump,
    parse,
    parse_head,
    parse_model_options,
    with_head,
)
from hfplug.spec.loading.classes import CHARSMAP, TokenizerClass, class_named, probed_release
from hfplug.spec.loading.overrides import with_options
from hfplug.spec.source import Source

_STAGES = ("normalizer", "pre_tokenizer")
_SAMPLES = ("Two  Wörds,\n\n1. At 12345 it's\t中文 ﬁne!", " a", "e\u0301 हिन्दी \n")
_FIXED_MISTRAL_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def setting_for_transformers(source: Source) -> str | None:
    """A stated setting whose effect only transformers itself can tell."""
    stated = source.class_settings
    for name in _class_of(source).languages:
        if stated.get(name) or (name == "src_lang" and name in stated):  # null is a default one
            return name
    if stated.get("fix_mistral_regex"):
        first = next(iter(components(parse_head(source.text).get("pre_tokenizer"))), {})
        if first.get("pattern") != {"Regex": _FIXED_MISTRAL_PATTERN}:
            return "fix_mistral_regex"
    return None


def with_stated_pipeline(source: Source) -> Source:
    """With the class's pipeline, if a setting such as `legacy` asks for other pieces."""
    cls, stated = _class_of(source), source.class_settings
    if all(stated.get(name) is None for name in cls.switches) or not _splits_otherwise(source):
        return source
    if installed.has_transformers_4():
        # It reads the file, unless `add_prefix_space` is stated. `legacy` is then true by default.
        space, legacy = stated.get("add_prefix_space"), stated.get("legacy") is not False
        if "legacy" not in cls.switches or space is None or (space and legacy):
            return source
    return with_class_pipeline(source)


def with_class_pipeline(source: Source) -> Source:
    """`source` itself if its class builds the same pipeline, or none."""
    if not _class_of(source).pipelines or source.live:
        return source
    head = parse_head(source.text)
    built, text = _class_pipeline(source, head), source.text
    if _stages(built) != _stages(head):
        text = with_head(text, {stage: built[stage] for stage in _STAGES})
    model = parse_model_options(text)
    is_changed = any(
        (model.get(key) or None) != (new or None) for key, new in built["model"].items()
    )
    if is_changed and model["type"] == built["model"]["type"] != "Unigram":
        document = parse(text)
        text = dump(document | {"model": document["model"] | built["model"]})
    return source if text is source.text else replace(source, text=text, file_digest="")


def is_predictable(source: Source) -> bool:
    """Whether `with_class_pipeline` gives exactly what the installed transformers would."""
    cls = _class_of(source)
    if not cls.rebuilds or setting_for_transformers(source):  # then it is transformers' own
        return True
    if source.live or not cls.pipelines or cls.languages:
        return False
    # A class reads Unigram's scores with other rounding.
    is_exact = (
        parse_model_options(source.text)["type"] == cls.pipelines[0]["model"]["type"] != "Unigram"
    )
    return is_exact and installed.transformers_version().startswith(probed_release())


def transformers_departs(source: Source) -> bool:
    """Whether transformers would give other ids for plain text, though no file asks for that."""
    if source.live or not source.class_settings:
        return False
    if "src_lang" in _class_of(source).languages:  # it adds a default language's token
        return True
    return _splits_otherwise(source) and not installed.has_transformers_4()


def _class_of(source: Source) -> TokenizerClass:
    return class_named(source.class_settings["tokenizer_class"])


def _class_pipeline(source: Source, head: Json) -> Json:
    cls, stated = _class_of(source), source.class_settings
    stored = components(head.get("normalizer"))
    charsmap = next((part for part in stored if part.get("type") == "Precompiled"), None)
    options = {name: stated[name] for name in cls.options if name in stated}
    built = with_options(cls.pipeline(stated | {CHARSMAP: bool(charsmap)}), options)
    for part in components(built["normalizer"]):
        if part["type"] == "Precompiled":
            part |= charsmap or {}
    return built


def _splits_otherwise(source: Source) -> bool:
    """Whether the class's pipeline gives the model other pieces than the file's, on samples."""
    if not _class_of(source).pipelines:
        return False
    head = parse_head(source.text)
    built = _class_pipeline(source, head)
    if _stages(built) == _stages(head):
        return False
    return any(trait(built) != trait(head) for trait in (_marks_only_the_start, _pieces))


def _stages(head: Json) -> list[list[Json]]:
    """The components, without the fields of ByteLevel that older files lack or no id depends on."""

    def plain(part: Json) -> Json:
        is_byte_level = part.get("type") == "ByteLevel"
        return {"use_regex": True} | part | {"trim_offsets": None} if is_byte_level else part

    return [list(map(plain, components(head.get(stage)))) for stage in _STAGES]


def _marks_only_the_start(head: Json) -> bool:
    """Whether text after a special token gets no "▁", which no sample without one shows."""
    parts = components(head.get("pre_tokenizer"))
    return any(part.get("prepend_scheme") == "first" for part in parts)


def _pieces(head: Json) -> list[list[str]]:
    no_model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    steps = Source(compose([], {stage: head.get(stage) for stage in _STAGES}, no_model)).reference()
    texts = map(steps.normalizer.normalize_str, _SAMPLES) if steps.normalizer else _SAMPLES
    if not steps.pre_tokenizer:
        return [[text] for text in texts]
    return [[piece for piece, _ in steps.pre_tokenizer.pre_tokenize_str(text)] for text in texts]
