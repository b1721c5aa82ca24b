"""A plugged `apply_chat_template`: compiled templates and quick masks, with the same results.

Nothing is cleaned or inferred here. Any call that is unusual, or that fails, goes to the original.
"""

import inspect
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from hfplug.arrays.flat import Int64s, Texts
from hfplug.chat import sandbox
from hfplug.chat.masks import Mask, Spans, assistant_mask, overlapping
from hfplug.chat.options import Chat
from hfplug.core import Core
from hfplug.integrations.lazy import LazyColumns, UnreadColumn
from hfplug.integrations.transformers.hook import EncodeHook
from hfplug.postprocess.batch import AlignedBatch, EncodedBatch
from hfplug.postprocess.encodings import LazyEncoding
from hfplug.postprocess.lists import Column
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences

_MASKS = "assistant_masks"
_FOR_TOKENIZER = ("padding", "truncation", "max_length", "return_tensors")
_COVERED = {
    *("self", "conversation", "tools", "documents", "chat_template", "add_generation_prompt"),
    *("tokenize", "return_dict", "return_assistant_tokens_mask", "tokenizer_kwargs", "kwargs"),
    *_FOR_TOKENIZER,
}


def apply_chat_template(hook: EncodeHook, /, *args: Any, **kwargs: Any) -> Any:
    original = type(hook.owner).apply_chat_template
    result = None
    if original is PreTrainedTokenizerBase.apply_chat_template:
        try:
            call = _signature().bind(hook.owner, *args, **kwargs)
            call.apply_defaults()
            prepared = _render(hook, call.arguments)
        except Exception:  # the original raises it again, in its own words
            prepared = None
        result = prepared and _encode(hook, call.arguments, *prepared)
    return original(hook.owner, *args, **kwargs) if result is None else result


@cache
def _signature() -> inspect.Signature:
    return inspect.signature(PreTrainedTokenizerBase.apply_chat_template)


def _render(hook: EncodeHook, given: dict[str, Any]) -> tuple[list[Any], bool] | None:
    """Each chat's text and spans, and whether the chats came as a batch."""
    owner, conversation = hook.owner, given["conversation"]
    marked = given["return_assistant_tokens_mask"]
    source = owner.get_chat_template(given["chat_template"], given["tools"])
    if marked and not (given["return_dict"] and given["tokenize"] and sandbox.has_marks(source)):
        return None
    if sandbox.has_older_rules() and (marked or (given["return_dict"] and not given["tokenize"])):
        return None
    sanitizes = given["tokenize"] and not marked and getattr(owner, "sanitize_control_tokens", 0)
    if sanitizes or any(value for name, value in given.items() if name not in _COVERED):
        return None
    if not isinstance(conversation, list) or not isinstance(given["add_generation_prompt"], bool):
        return None
    batched = isinstance(conversation[0], list | tuple)
    chats = list(map(_plain, conversation if batched else [conversation]))
    if not all(chats):
        return None

    variables = owner.special_tokens_map | given["kwargs"]
    variables["tools"] = given["tools"] and list(map(sandbox.tool_schema, given["tools"]))
    variables["documents"] = given["documents"]
    from hfplug.chat.template import ChatTemplate  # which needs jinja2

    template = ChatTemplate(source, "marks" if marked else None, given["add_generation_prompt"])
    core = hook.core(bool(owner.split_special_tokens))
    found = template.render(core, dict(enumerate(chats)), [variables] * len(chats))
    return None if found.failures else ([found.results[row] for row in range(len(chats))], batched)


def _plain(chat: Any) -> Chat:
    """The chat as a template gets it, or nothing if it is not a list of dicts with roles."""
    if type(chat) is not list:
        return []
    is_flat = True
    for message in chat:
        if type(message) is not dict or type(message.get("role")) is not str:
            return []
        is_flat = is_flat and len(message) == 2 and type(message.get("content")) is str
    return chat if is_flat else sandbox.normalized(chat)


def _encode(hook: EncodeHook, given: dict[str, Any], results: list[Any], batched: bool) -> Any:
    texts = [result[0] for result in results]
    text = texts if batched else texts[0]
    if not given["tokenize"]:
        return text
    options = {name: given[name] for name in _FOR_TOKENIZER}
    out = hook.owner(text, add_special_tokens=False, **options, **given["tokenizer_kwargs"] or {})
    if not given["return_dict"]:
        return out["input_ids"]
    if not given["return_assistant_tokens_mask"]:
        return out
    encoding = (out.encodings or [None])[0]
    if not isinstance(encoding, LazyEncoding) or encoding.origin()[1].overflow:
        return None
    spans = Spans.of([result[1:] for result in results])
    mask, bounds = token_mask(*encoding.origin(), Texts.from_strings(texts), spans)
    if isinstance(out, LazyColumns):
        to_lists = partial(_lists, mask, bounds)
        masks = UnreadColumn(_MASKS, len(texts), to_lists, partial(_arrow, mask, bounds))
    else:
        masks = _lists(mask, bounds)
    out[_MASKS] = masks if batched or given["return_tensors"] else masks[0]
    return out.convert_to_tensors(given["return_tensors"]) if given["return_tensors"] else out


def token_mask(core: Core, spec: RowSpec, texts: Texts, spans: Spans) -> tuple[Mask, Int64s]:
    """The mask of all rows, cut and padded as their ids were, and the rows' bounds."""
    if spec.template.trims:
        aligned = AlignedBatch(core, spec, [Sequences(texts)], False)
        offsets, lengths = aligned.column("offset_mapping"), aligned.column("length")
        return overlapping(offsets, lengths, spans), aligned.bounds
    rows = core.encode(texts)
    mask = assistant_mask(core, texts, rows, spans)
    if not (spec.options.truncation or spec.options.padding):
        return mask, rows.bounds
    batch = EncodedBatch(spec, [rows])
    return batch.gather([mask.astype(np.int32)], 0) > 0, batch.bounds


def _lists(mask: Mask, bounds: Int64s) -> Any:
    values = mask.tobytes()
    return Column(list(values[start:end]) for start, end in pairwise(bounds.tolist()))


def _arrow(mask: Mask, bounds: Int64s) -> Any:
    from hfplug.arrays.arrow import list_array

    return list_array(mask.astype(np.int64), bounds)
