"""Settings that the common transformers classes have built in, and that no file need state."""

from typing import Any

_END = "<|endoftext|>"
_WORDPIECE = {"pad_token": "[PAD]", "unk_token": "[UNK]"}
_BERT = _WORDPIECE | {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
_DEBERTA = _WORDPIECE | {"model_input_names": ["input_ids", "attention_mask", "token_type_ids"]}
_T5 = {"eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
_ROBERTA = _T5 | {"bos_token": "<s>"}
_GPT2 = {"bos_token": _END, "eos_token": _END, "unk_token": _END}

# The names are in lower case, without punctuation, "Tokenizer" or "Fast".
_BY_CLASS: dict[str, Any] = {
    **dict.fromkeys(["bert", "convbert", "electra", "layoutlm", "lxmert", "mobilebert"], _BERT),
    **dict.fromkeys(["dprcontextencoder", "dprquestionencoder", "squeezebert"], _BERT),
    **dict.fromkeys(["deberta", "debertav2"], _DEBERTA),
    **dict.fromkeys(["bart", "camembert", "longformer", "roberta", "xlmroberta"], _ROBERTA),
    **dict.fromkeys(["codellama", "cohere", "gemma", "llama", "xlnet"], {"padding_side": "left"}),
    "distilbert": _WORDPIECE,
    "fnet": {"model_input_names": ["input_ids", "token_type_ids"]},
    "gpt2": _GPT2,
    "gptneox": _GPT2 | {"pad_token": "<|padding|>"},
    "t5": _T5,
}
_BY_MODEL_TYPE = _BY_CLASS | dict.fromkeys(
    ["blip", "chineseclip", "distilbert", "dpr", "ernie", "megatronbert", "nezha", "nomicbert"],
    _BERT,
)


def class_defaults(tokenizer_class: str | None, model_type: str | None) -> dict[str, Any]:
    if tokenizer_class:
        name = tokenizer_class.removesuffix("Fast").removesuffix("Tokenizer").lower()
        return dict(_BY_CLASS.get(name, {}))
    return dict(_BY_MODEL_TYPE.get((model_type or "").replace("-", "").replace("_", ""), {}))
