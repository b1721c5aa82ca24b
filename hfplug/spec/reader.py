"""Read a whole tokenizer.json."""

from hfplug.errors import TokenizerFileError
from hfplug.spec.document import Json, parse
from hfplug.spec.models import read_model
from hfplug.spec.pipeline import AddedToken, AddedTokens, Model, Pipeline, Step, Unigram
from hfplug.spec.post_processors import read_post_processor
from hfplug.spec.source import Source
from hfplug.spec.steps import read_normalizer, read_pre_tokenizer
from hfplug.spec.vocabulary import added_ids


def read_pipeline(source: Source) -> Pipeline:
    document = parse(source.text)
    if (version := document.get("version", "1.0")) != "1.0":
        raise TokenizerFileError(
            f"it has format version {version}, and hfplug reads version 1.0, as tokenizers 0.23 "
            "does: use the model's original file, or save it with tokenizers 0.23"
        )
    # First, so that its ids are checked also when another part sends us to the fallback.
    post_processor = read_post_processor(document.get("post_processor"))
    model = read_model(document["model"], source)
    normalizers = tuple(read_normalizer(document.get("normalizer")))
    raw, normalized = _added_tokens(document.get("added_tokens", []), model, source)
    steps: list[Step] = [AddedTokens(raw)] if raw else []
    steps += normalizers
    steps += [AddedTokens(normalized, normalizers)] if normalized else []
    steps += read_pre_tokenizer(document.get("pre_tokenizer"))
    return Pipeline(tuple(steps), model, post_processor)


def _added_tokens(
    entries: list[Json], model: Model, source: Source
) -> tuple[tuple[AddedToken, ...], tuple[AddedToken, ...]]:
    """The tokens that are found before normalization, and those found after it."""
    size = len(model.scores) if isinstance(model, Unigram) else len(model.vocab)
    ids = added_ids(source, entries, model.vocab, size)
    # Of two tokens with one id, `tokenizers` finds only the last. tiktoken finds both.
    key = (lambda content: content) if source.live else ids.get
    found = {key(entry["content"]): entry for entry in entries if entry["content"]}
    special = {entry["content"] for entry in entries if entry["special"]}

    def tokens(normalized: bool) -> tuple[AddedToken, ...]:
        return tuple(
            AddedToken(
                id=ids[entry["content"]],
                content=entry["content"],
                single_word=entry["single_word"],
                lstrip=entry["lstrip"],
                rstrip=entry["rstrip"],
                ignored=source.split_special_tokens and entry["content"] in special,
            )
            for entry in found.values()
            if entry["normalized"] == normalized
        )

    return tokens(False), tokens(True)
