"""Find the token that ends a document."""

from typing import Any

_WELL_KNOWN = ("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>")


def end_of_text_id(reference: Any, token: str | int | None, argument: str) -> int:
    """The id of `token`, or else of the only special token with a well-known name.

    `argument` is what the user would pass to name the token, for the error messages.
    """
    if token is None:
        added = reference.get_added_tokens_decoder().values()
        special = [each.content for each in added if each.special]
        candidates = [name for name in _WELL_KNOWN if name in special]
        if len(candidates) != 1:
            shown = ", ".join(map(repr, (candidates or special)[:8]))
            raise ValueError(
                f"This tokenizer does not say which token ends a text. Pass it as {argument}"
                + (f"; its special tokens include {shown}." if shown else ".")
            )
        token = candidates[0]
    if isinstance(token, str):
        if (found := reference.token_to_id(token)) is not None:
            return int(found)
    elif 0 <= token < 2**31 and reference.id_to_token(token) is not None:
        return int(token)
    raise ValueError(
        f"The end-of-text token {token!r} is not in the vocabulary. Pass one that is as {argument}."
    )
