"""For each of TRL's functions over one row, the same over a batch of Arrow columns.

A step takes the arguments of TRL's function, and returns the columns that it adds or changes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import BARE, Int64s, Rows, Texts, bounds_of
from hfplug.chat.masks import Mask
from hfplug.chat.prompts import after, shared_lengths
from hfplug.chat.renderer import Rendered
from hfplug.errors import UnsupportedError
from hfplug.integrations.trl.batch import Batch, Columns, Encoder, is_flat
from hfplug.parallel.batch.pending import Pending

Step = Callable[..., Columns | Pending[Columns]]

IGNORED = -100
_ANSWERS = ("chosen", "rejected")


def counterpart(trainer: str, function: Any) -> Step:
    name = function.__name__
    step = _STEPS[trainer].get(name) or _SHARED_STEPS.get(name)
    if step is None or not function.__module__.startswith("trl."):
        raise UnsupportedError("a step that hfplug does not know")
    return step


def stays_with_trl(function: Any, rows: Any) -> bool:
    """Whether it is a known step that encodes nothing, and has no counterpart for such rows."""
    name = getattr(function, "__name__", "")
    if name.endswith("extract_prompt") and "prompt" not in rows.column_names:
        return not all(is_flat(rows.data[column].chunk(0)) for column in _ANSWERS)
    if name == "maybe_convert_to_chatml":
        chats = rows.data["conversations"].chunk(0)
        others = {"prompt", "completion", "messages", *_ANSWERS} & {*rows.column_names}
        return bool(others) or not is_flat(chats) or chats.type.value_type.num_fields != 2
    return name == "_func"  # it calls the user's formatting_func


# Steps that encode nothing


def _to_chatml(batch: Batch) -> Columns:
    chats = batch["conversations"]
    turns = chats.flatten()
    if not is_flat(chats):
        raise UnsupportedError("a null in a message")
    messages = pa.table({"role": turns.field("from"), "content": turns.field("value")})
    return {"messages": _list_of(messages.to_struct_array().chunk(0), _lengths(chats))}


def _extract_prompt(batch: Batch) -> Columns:
    """The prompt is the messages before the first that differs, and never the last of either."""
    has_prompt = "prompt" in batch and batch.is_text("prompt") == batch.is_text("chosen")
    if batch.function.__name__.startswith("maybe") and has_prompt:
        return {}
    chosen, rejected = batch.chats(*_ANSWERS)
    if not (is_flat(batch["chosen"]) and is_flat(batch["rejected"])):
        raise UnsupportedError("a null in a message")
    most = np.minimum(_lengths(chosen), _lengths(rejected))
    left, right = (_before(chats, most).flatten() for chats in (chosen, rejected))
    differs = np.zeros(len(left), np.int32)
    for key in {each.name for each in (*left.type, *right.type)}:
        differs |= pc.not_equal(left.field(key), right.field(key)).to_numpy(zero_copy_only=False)
    bounds = bounds_of(most)
    shared = shared_lengths(Rows(differs, bounds), Rows(np.zeros_like(differs), bounds))
    batch.note("no difference", shared == most)
    shared = np.minimum(shared, most - 1)
    answers = {name: _after(batch[name], shared) for name in _ANSWERS}
    return {"prompt": _before(chosen, shared), **answers}


def _unpair(batch: Batch) -> Columns:
    doubled = {name: pa.concat_arrays([column] * 2) for name, column in batch.columns.items()}
    completion = _stacked(batch["chosen"], batch["rejected"])
    label = pa.array(np.repeat([True, False], len(batch)))
    return {"completion": completion, "label": label} | doubled


def _add_eos_to_answers(batch: Batch, eos_token: str) -> Columns:
    names = filter(batch.mentions, (*_ANSWERS, "completion"))
    return {name: _ending_with(batch, name, eos_token) for name in names}


def _add_eos_to_text(batch: Batch, eos_token: str, dataset_text_field: str = "text") -> Columns:
    """The completion gets it only in a row whose text needs none."""
    changed, has_no_text = {}, np.ones(len(batch), np.bool_)
    if dataset_text_field in batch:
        changed[dataset_text_field] = _ending_with(batch, dataset_text_field, eos_token)
        has_no_text = pc.ends_with(batch[dataset_text_field], eos_token)
    if "completion" in batch and dataset_text_field != "completion":
        ended = _ending_with(batch, "completion", eos_token)
        changed["completion"] = pc.if_else(has_no_text, ended, batch["completion"])
    return changed


def _build_labels(batch: Batch, mask_columns: list[str]) -> Columns:
    ids = _rows(batch["input_ids"])
    labels = ids.ids.astype(np.int64)
    for mask in (_rows(batch[name]) for name in mask_columns):
        if not np.array_equal(mask.bounds, ids.bounds):
            raise UnsupportedError("a mask of another length than its ids")
        np.putmask(labels, mask.ids == 0, IGNORED)
    return {"labels": list_array(labels, ids.bounds)}


def _truncate(batch: Batch, sl: slice) -> Columns:
    most, changed = sl.stop if sl.start is None else -sl.start, {}
    for name in ("input_ids", "labels"):
        lengths = _lengths(batch[name])
        batch.note("too long", lengths > most)
        if (lengths > most).any():
            kept = np.minimum(lengths, most)
            is_start = sl.start is None
            changed[name] = (
                _before(batch[name], kept) if is_start else _after(batch[name], lengths - kept)
            )
    return changed


def _rotate_completions(batch: Batch) -> Columns:
    """Each row gets the completion of the row before it, within its training batch."""
    size, rows = batch.options["batch_size"], np.arange(len(batch))
    before = np.where(rows % size, rows - 1, np.minimum(rows + size, len(batch)) - 1)
    return {"KL_completion_ids": batch["completion_ids"].take(before)}


# Filters


def _keep_labelled(batch: Batch) -> Columns:
    labels = _rows(batch["labels"])
    return _kept(batch, _has_any(labels.ids != IGNORED, labels.bounds))


def _keep_short_prompts(batch: Batch) -> Columns:
    return _kept_up_to(batch, _lengths(batch["prompt_ids"]), batch.config.max_length - 1)


def _keep_short_answers(batch: Batch) -> Columns:
    lengths = np.maximum(*(_lengths(batch[_ids_name(batch, name)]) for name in _ANSWERS))
    return _kept_up_to(batch, lengths, batch.config.max_length)


def _kept_up_to(batch: Batch, lengths: Int64s, most: int) -> Columns:
    batch.note("just kept", lengths == most)
    batch.note("just dropped", lengths == most + 1)
    return _kept(batch, lengths <= most)


def _kept(batch: Batch, rows: Mask) -> Columns:
    batch.note("dropped", ~rows)
    return {} if rows.all() else {name: one.filter(rows) for name, one in batch.columns.items()}


# Steps that encode


def _tokenize_for_sft(
    batch: Batch,
    processing_class: Encoder,
    dataset_text_field: str,
    assistant_only_loss: bool,
    chat_template: str | None = None,
) -> Pending[Columns]:
    if "prompt" in batch:
        joins = [("prompt", "completion"), ("prompt",)]
    else:
        joins = [("messages" if "messages" in batch else dataset_text_field,)]
    options: dict[str, Any] = {"chat_template": chat_template}
    if assistant_only_loss:
        options |= {"spans": "marks", "sanitize_control_tokens": False}
    ids, rendered = _encode(batch, processing_class, joins, **options)

    def finish(encoded: list[Rows]) -> Columns:
        rows, masks = encoded[0], {}
        if assistant_only_loss and rendered:
            masks["assistant_masks"] = processing_class.mask(rendered[0], rows)
            batch.note("no assistant", ~_has_any(masks["assistant_masks"], rows.bounds))
        if "prompt" in batch:
            lengths = _prompt_lengths(batch, encoded[1], rows)
            if (lengths > np.diff(rows.bounds)).any():
                raise UnsupportedError("a prompt that has more ids alone than with its completion")
            masks["completion_mask"] = after(rows, lengths)
        lists = {name: list_array(mask.view(np.int8), rows.bounds) for name, mask in masks.items()}
        return lists | {"input_ids": _array(rows)}

    return ids.then(finish)


def _tokenize_after_prompt(batch: Batch, processing_class: Encoder) -> Pending[Columns]:
    names = [name for name in (*_ANSWERS, "completion") if batch.mentions(name)]

    def finish(encoded: list[Rows]) -> Columns:
        lengths = _prompt_lengths(batch, *encoded)
        prompts, *wholes = map(_array, encoded)
        answers = zip(names, wholes, strict=True)
        columns = {f"{name}_ids": _after(whole, lengths) for name, whole in answers}
        return columns | {"prompt_ids": _before(prompts, lengths)}

    joins = [("prompt",), *(("prompt", name) for name in names)]
    return _encode(batch, processing_class, joins)[0].then(finish)


def _tokenize_for_reward(batch: Batch, processing_class: Encoder) -> Pending[Columns]:
    joins = [("prompt", name) if "prompt" in batch else (name,) for name in _ANSWERS]
    ids, _ = _encode(batch, processing_class, joins)
    # TRL's function also joins the columns in its row, which `map` keeps if there is no format.
    kept = [] if batch.like.format["type"] else joins
    wholes = {join[-1]: _joined(*(batch[name] for name in join)) for join in kept}
    names = [_ids_name(batch, name) for name in _ANSWERS]
    return ids.then(lambda both: wholes | dict(zip(names, map(_array, both), strict=True)))


def _render_preferences(batch: Batch, tokenizer: Encoder, tools: Any) -> Columns:
    """The DPO of TRL 0.24 parts the prompt from the answers as text, before it encodes."""
    if batch.is_text("prompt"):
        return {}
    last = _after(batch["prompt"], _lengths(batch["prompt"]) - 1).flatten().field("role")
    if last.unique().to_pylist() != ["user"]:
        raise UnsupportedError("a prompt whose last message is not the user's")
    variables = batch.variables([tools] * len(batch))
    prompts = tokenizer.render(batch.chats("prompt"), variables, add_generation_prompt=True).texts
    lengths, columns = np.diff(prompts.bounds), {}
    for name in _ANSWERS:
        whole = tokenizer.render(batch.chats("prompt", name), variables).texts
        lengths = np.minimum(lengths, shared_lengths(_bytes(prompts), _bytes(whole)))
        columns[name] = _as_text(_after(_array(_bytes(whole)), lengths))
    batch.note("no prefix", lengths < np.diff(prompts.bounds))
    return columns | {"prompt": _as_text(_before(_array(_bytes(prompts)), lengths))}


def _tokenize_rendered_preferences(
    batch: Batch,
    processing_class: Encoder,
    max_prompt_length: int | None,
    max_completion_length: int | None,
    add_special_tokens: bool,
) -> Columns:
    texts = [batch[name] for name in ("prompt", *_ANSWERS)]
    encoded = processing_class.texts(texts, BARE).result()
    prompts, *answers = map(_array, encoded)
    excess = np.maximum(_lengths(prompts) - (max_prompt_length or 1 << 31), 0)
    batch.note("long prompt", excess > 0)
    columns = {"prompt_input_ids": _after(prompts, excess)}
    end = np.full(len(batch), processing_class.tokenizer.eos_token_id, np.int32)
    for name, answer in zip(_ANSWERS, answers, strict=True):
        ids = _joined(answer, list_array(end, np.arange(len(batch) + 1)))
        kept = np.minimum(_lengths(ids), max_completion_length or 1 << 31)
        batch.note("long answer", kept < _lengths(ids))
        columns[f"{name}_input_ids"] = _before(ids, kept)
    return columns


def _encode(
    batch: Batch, encoder: Encoder, joins: Sequence[tuple[str, ...]], **options: Any
) -> tuple[Pending[list[Rows]], list[Rendered]]:
    """For each of `joins`, the ids of those columns joined row by row, and its rendered chats."""
    if batch.is_text(joins[0][0]):
        texts = [_joined(*(batch[name] for name in join)) for join in joins]
        return _encode_texts(batch, encoder, texts), []
    variables = batch.variables()
    asking = {"chat_template": options.get("chat_template"), "add_generation_prompt": True}
    rendered = [
        encoder.render(batch.chats(*join), variables, **asking if join == ("prompt",) else options)
        for join in joins
    ]
    return encoder.chats(*rendered), rendered


def _encode_texts(batch: Batch, encoder: Encoder, columns: list[Any]) -> Pending[list[Rows]]:
    """Since TRL 1.21, a text that has its start token already gets no special tokens."""
    template, start = encoder.special_tokens(), encoder.tokenizer.bos_token
    ids = encoder.texts(columns, template)
    if start is None:
        return ids
    started = [pc.starts_with(one, start).to_numpy(zero_copy_only=False) for one in columns]
    batch.note("start token", np.any(started, axis=0))
    if not (batch.mentions("_tokenize") and batch.mentions("bos_token", helper="_tokenize")):
        return ids

    def without_special_tokens(rows: Rows, chosen: Mask) -> Rows:
        if not chosen.any():
            return rows
        ends = np.diff(rows.bounds) - chosen * len(template.suffix)
        return _rows(_after(_before(_array(rows), ends), chosen * len(template.prefix)))

    return ids.then(lambda parts: list(map(without_special_tokens, parts, started)))


def _prompt_lengths(batch: Batch, prompts: Rows, *wholes: Rows) -> Int64s:
    own = np.diff(prompts.bounds)
    shared: Int64s = np.minimum.reduce([shared_lengths(prompts, rows) for rows in wholes])
    batch.note("no prefix", shared < own)  # for which TRL then logs its warning
    return shared if batch.mentions("common_prefix_length") else own


def _ids_name(batch: Batch, name: str) -> str:
    code = batch.function.__code__
    return f"{name}_input_ids" if f"{name}_input_ids" in repr(code.co_consts) else f"{name}_ids"


# Lists and strings in Arrow


def _list_of(values: Any, lengths: Int64s) -> Any:
    return pa.ListArray.from_arrays(pa.array(bounds_of(lengths), pa.int32()), values)


def _lengths(lists: Any) -> Int64s:
    lengths: Int64s = np.diff(lists.offsets.to_numpy()).astype(np.int64)
    return lengths


def _rows(lists: Any) -> Rows:
    return Rows(lists.flatten().to_numpy(), bounds_of(_lengths(lists)))


def _array(rows: Rows) -> Any:
    return list_array(rows.ids, rows.bounds)


def _bytes(texts: Texts) -> Rows:
    start = texts.bounds[0]
    return Rows(texts.data[start : texts.bounds[-1]], texts.bounds - start)  # type: ignore[arg-type]


def _as_text(bytes_lists: Any) -> Any:
    buffers = (bytes_lists.offsets.buffers()[1], bytes_lists.values.buffers()[1])
    return pa.Array.from_buffers(pa.binary(), len(bytes_lists), [None, *buffers]).cast(pa.string())


def _is_after(lists: Any, lengths: Int64s) -> Mask:
    return after(Rows(np.empty(0, np.int32), bounds_of(_lengths(lists))), lengths)


def _before(lists: Any, lengths: Int64s) -> Any:
    return _list_of(lists.flatten().filter(~_is_after(lists, lengths)), lengths)


def _after(lists: Any, lengths: Int64s) -> Any:
    return _list_of(lists.flatten().filter(_is_after(lists, lengths)), _lengths(lists) - lengths)


def _has_any(mask: Mask, bounds: Int64s) -> Mask:
    found = np.zeros(len(bounds) - 1, np.bool_)
    filled = np.diff(bounds) > 0
    found[filled] = np.logical_or.reduceat(mask, bounds[:-1][filled])
    return found


def _stacked(*columns: Any) -> Any:
    """One column after the other. Messages get the fields of both."""
    tables = [pa.table({"": column}) for column in columns]
    return pa.concat_tables(tables, promote_options="permissive")[""].combine_chunks()


def _joined(first: Any, second: Any = None) -> Any:
    """Two columns of texts, or two of lists, joined row by row."""
    if second is None:
        return first
    if not hasattr(first.type, "value_type"):
        nothing = pa.scalar("", second.type)
        return pc.binary_join_element_wise(first.cast(second.type), second, nothing)
    in_turns = np.arange(2 * len(first)).reshape(2, -1).T.ravel()
    values = _stacked(first, second).take(in_turns).flatten()
    return _list_of(values, _lengths(first) + _lengths(second))


def _ending_with(batch: Batch, name: str, end: str) -> Any:
    has_end = pc.ends_with(batch[name], end)
    batch.note(f"ended {name}", has_end.to_numpy(zero_copy_only=False))
    return _joined(batch[name], pc.if_else(has_end, "", end).cast(batch[name].type))


_SHARED_STEPS: dict[str, Step] = {
    "add_eos": _add_eos_to_answers,
    "extract_prompt": _extract_prompt,
    "maybe_extract_prompt": _extract_prompt,
}
# By the name of TRL's function. Each trainer's filter is its one lambda.
_STEPS: dict[str, dict[str, Step]] = {
    "SFTTrainer": {
        "maybe_convert_to_chatml": _to_chatml,
        "add_eos": _add_eos_to_text,
        "tokenize_fn": _tokenize_for_sft,
        "build_labels": _build_labels,
        "truncate": _truncate,
        "<lambda>": _keep_labelled,
    },
    "DPOTrainer": {
        "tokenize_fn": _tokenize_after_prompt,
        "<lambda>": _keep_short_prompts,
        "maybe_apply_chat_template": _render_preferences,
        "tokenize_row": _tokenize_rendered_preferences,
    },
    "KTOTrainer": {
        "_unpair_row": _unpair,
        "tokenize_fn": _tokenize_after_prompt,
        "<lambda>": _keep_short_prompts,
        "add_kl_completion_ids": _rotate_completions,
    },
    "RewardTrainer": {"tokenize_fn": _tokenize_for_reward, "<lambda>": _keep_short_answers},
}
