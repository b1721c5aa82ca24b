"""Resolve `padding`, `truncation` and `max_length` by the rules of transformers."""

from typing import Any

from hfplug.core import Core
from hfplug.postprocess.options import Padding, Truncation

_PADDINGS: dict[Any, str | None] = {True: "longest", False: None, "do_not_pad": None}
_PADDINGS |= {name: name for name in ("longest", "max_length")}
_TRUNCATIONS: dict[Any, str | None] = {True: "longest_first", False: None, "do_not_truncate": None}
_TRUNCATIONS |= {name: name for name in ("longest_first", "only_first", "only_second")}
_NO_MODEL_LIMIT = 10**20  # transformers takes a larger model_max_length to mean that none is known


def resolve_lengths(
    core: Core,
    *,
    padding: bool | str,
    truncation: bool | str | None,
    max_length: int | None,
    stride: int,
    pad_to_multiple_of: int | None,
    padding_side: str | None,
    truncation_side: str | None,
    pad_token: str | None,
) -> tuple[Truncation | None, Padding | None]:
    config = core.config
    if truncation is None:
        truncation = max_length is not None and padding is False
    mode = _choose("padding", padding, _PADDINGS)
    strategy = _choose("truncation", truncation, _TRUNCATIONS)
    if max_length is None and config.get("model_max_length", float("inf")) <= _NO_MODEL_LIMIT:
        max_length = int(config["model_max_length"])
    wants_length = strategy or mode == "max_length"
    if wants_length and max_length is None and "model_max_length" not in config:
        raise ValueError(
            "This tokenizer came without a model_max_length, so there is no length to cut or pad "
            "rows to. Pass max_length=."
        )

    cut = None
    if strategy and max_length is not None:
        side = truncation_side or config.get("truncation_side", "right")
        cut = Truncation(max_length, strategy, stride, side)
    if not mode or (mode == "max_length" and max_length is None):
        return cut, None

    token = config.get("pad_token", "") if pad_token is None else pad_token
    pad_id = core.token_id(token) if token else None
    if pad_id is None:
        cause = f"{token!r} is not in the vocabulary" if token else "the tokenizer names none"
        raise ValueError(
            f"Padding needs a padding token, and {cause}. Pass one, such as the end-of-text "
            "token, as pad_token=."
        )
    length = max_length if mode == "max_length" else None
    side = padding_side or config.get("padding_side", "right")
    pad = Padding(
        length, pad_to_multiple_of, side, pad_id, token, config.get("pad_token_type_id", 0)
    )
    if cut and pad.multiple and cut.max_length % pad.multiple:
        raise ValueError(
            f"max_length={cut.max_length} must be a multiple of pad_to_multiple_of={pad.multiple} "
            "when rows are both truncated and padded."
        )
    return cut, pad


def _choose(name: str, value: Any, choices: dict[Any, str | None]) -> str | None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
    return choices[value]
