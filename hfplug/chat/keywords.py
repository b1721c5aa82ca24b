"""Tell a template's variable from a misspelt option, or from one that only TRL has."""

import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from hfplug.chat import sandbox

_LABELS = "Use return_labels=True."
_NO_OPTION = "Leave it out."
# What people pass to TRL's trainers and to transformers, and what does that here.
_ELSEWHERE = {
    "assistant_only_loss": _LABELS,
    "completion_only_loss": "Prompts with completions get such labels unasked (return_labels).",
    "train_on_responses_only": _LABELS,
    "labels": _LABELS,
    "assistant_masks": "Use return_assistant_tokens_mask=True.",
    "mask_history": "Use last_turn_only=True.",
    "max_seq_length": "Use max_length= with truncation=True.",
    "max_tokens": "Use max_length= with truncation=True.",
    "max_prompt_length": "Use max_length= with truncation=True.",
    "max_completion_length": "Use max_length= with truncation=True.",
    "truncation_mode": "Use truncation_side=.",
    "dataset_text_field": "Use column=.",
    "chat_template_path": "Pass the file's text as chat_template=.",
    "chat_template_kwargs": "Pass each of them as a keyword of its own.",
    "packing": "Call hfplug.pack on the result.",
    "packing_strategy": "Call hfplug.pack on the result.",
    "padding_free": "Call hfplug.pack on the result.",
    "formatting_func": "Map it first, or pass chat_template=.",
    "dataset_num_proc": "hfplug uses all cores by itself.",
    "batched": "Pass it to Dataset.map.",
    "num_proc": "Pass it to Dataset.map.",
    "remove_columns": "Pass it to Dataset.map.",
}
_RESERVED = {  # even if the template reads them
    "messages": "Name the column of chats with column=.",
    "add_special_tokens": "A template writes its own special tokens.",
    "tokenize": _NO_OPTION,
    "tokenizer_kwargs": "Pass each of them as a keyword of its own.",
}


def check_keywords(
    function: str, given: Iterable[str], options: Collection[str], templates: Iterable[str]
) -> None:
    """Raise for a keyword that is meant as an option, and warn of another that no template reads.

    `options` are the function's own, and `templates` those that it may use.
    """
    if not (given := list(given)):
        return
    read = frozenset().union(*map(sandbox.variables_of, templates))
    for name in given:
        advice = _RESERVED.get(name)
        if advice is None and name in read:
            continue
        if advice is None and name not in options:
            meant = _closest(name, [*options, *_ELSEWHERE, *read])
            if meant in options:
                advice = f"Did you mean {meant}=?"
            elif meant in _ELSEWHERE:
                advice = _ELSEWHERE[meant]
            elif name.startswith("return_"):
                advice = _NO_OPTION
        if advice is not None:
            raise TypeError(f"{function} has no option {name}=. {advice}")
        similar = f" It reads {meant}." if (meant := _closest(name, read)) else ""
        message = f"The chat template never reads {name}, so {name}= changes nothing.{similar}"
        warnings.warn(message, stacklevel=5)


def _closest(name: str, known: Collection[str]) -> str:
    """The name that is spelled nearly so, or has the same words in another order. It may be ""."""
    words = sorted(name.lower().split("_"))
    reordered = [other for other in known if sorted(other.split("_")) == words]
    return next(iter(reordered or get_close_matches(name.lower(), known, 1, 0.75)), "")
