"""Whether a transformers model keeps packed sequences apart. No model states that."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel


def uses_flash_attention(model: Any) -> bool:
    return "flash" in str(model.config._attn_implementation)


def is_hybrid(model: Any) -> bool:
    """Whether some layers are recurrent or convolutions, which no attention mask reaches."""
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    return getattr(model, "_is_stateful", False) or any(
        "attention" not in kind or "linear" in kind for kind in kinds
    )


def takes_any_keyword(model: Any) -> bool:
    parameters = _forward_parameters(model).values()
    return any(each.kind is inspect.Parameter.VAR_KEYWORD for each in parameters)


def keeps_sequences_apart(model: Any, batch: dict[str, Any], boundary: int) -> bool:
    """Try `model` on a collated row, whose second sequence starts at `boundary`."""
    if "position_ids" not in _forward_parameters(model):  # `Trainer` would drop that column
        return False
    if any(weight.is_meta or hasattr(weight, "ds_id") for weight in model.parameters()):
        # FSDP or DeepSpeed holds the weights back. Models with this mark share their masking code.
        return bool(_unwrapped(model)._supports_attention_backend)
    device = model.get_input_embeddings().weight.device
    inputs = {name: v.to(device) if torch.is_tensor(v) else v for name, v in batch.items()}
    del inputs["labels"]
    with _on_trial(model, device):
        if not _counts_from_zero(model, inputs["input_ids"]):
            return False
        try:
            return not _sees_across(model, inputs, boundary)
        except (ValueError, NotImplementedError):
            if not (is_hybrid(model) and device.type == "cpu"):
                raise
            # It ran without the bounds, so it reads them, and needs its GPU kernels to do so.
            # If they are still missing in training, it raises the same error there.
            return True


def _unwrapped(model: Any) -> Any:
    """The transformers model inside PEFT's or torch's wrappers."""
    return next(part for part in model.modules() if isinstance(part, PreTrainedModel))


def _forward_parameters(model: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(_unwrapped(model).forward).parameters


def _counts_from_zero(model: Any, ids: Any) -> bool:
    """RoBERTa's first position is 2."""
    positions = torch.arange(ids.shape[1], device=ids.device).unsqueeze(0)
    with torch.no_grad():
        own = model(input_ids=ids, use_cache=False)[0].float()
        given = model(input_ids=ids, position_ids=positions, use_cache=False)[0].float()
    # The margin is for kernels that add in any order.
    return bool((own - given).norm() <= 0.05 * own.norm())


def _sees_across(model: Any, inputs: dict[str, Any], boundary: int) -> bool:
    """If the later outputs do not depend on the earlier ids, this gradient is exactly 0."""
    ids = inputs["input_ids"]
    nudge = torch.zeros(ids.shape, device=ids.device, requires_grad=True)

    def nudged(module: Any, given: Any, output: Any) -> Any:
        # The first norm would undo a change of scale, or a constant.
        return output + nudge.unsqueeze(-1).to(output.dtype) * output.detach().roll(1, -1)

    with model.get_input_embeddings().register_forward_hook(nudged), torch.enable_grad():
        outputs = model(**inputs)[0]
        (gradient,) = torch.autograd.grad(outputs[0, boundary:, :16].sum(), nudge)
    return bool(gradient[0, :boundary].any())


@contextmanager
def _on_trial(model: Any, device: Any) -> Iterator[None]:
    """Without dropout, and with attention that runs where the model is now."""
    modes = {module: module.training for module in model.modules()}
    attention = model.config._attn_implementation
    is_swapped = attention not in ("eager", "sdpa") and device.type == "cpu"
    model.eval()
    if is_swapped:
        model.config._attn_implementation = "eager"
    try:
        yield
    finally:
        if is_swapped:
            model.config._attn_implementation = attention
        for module, training in modes.items():
            module.training = training
