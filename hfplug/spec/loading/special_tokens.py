"""Find a tokenizer's special tokens, without the seconds that loading its vocabulary can take."""

from hfplug.spec.source import Source

_WELL_KNOWN_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>")


def declared_special_tokens(source: Source) -> dict[str, int]:
    """Each special token with the id written beside it, which `tokenizers` may not keep."""
    return {token["content"]: token["id"] for token in source.added_tokens() if token["special"]}


def well_known_end(special: list[str], argument: str) -> str:
    """The only end-of-text token among `special`, or an error that asks for `argument`."""
    candidates = [name for name in _WELL_KNOWN_ENDS if name in special]
    if len(candidates) != 1:
        shown = ", ".join(map(repr, (candidates or special)[:8]))
        raise ValueError(
            f"This tokenizer does not say which token ends a text. Pass it as {argument}"
            + (f"; its special tokens include {shown}." if shown else ".")
        )
    return candidates[0]
