"""Which columns a transformers tokenizer gives, where its class decides and no file says so."""

_BERT = ["input_ids", "token_type_ids", "attention_mask"]
_DEBERTA = ["input_ids", "attention_mask", "token_type_ids"]

# The names are lower case, without punctuation and without "Tokenizer" or "Fast".
_BY_CLASS = {
    **dict.fromkeys(["bert", "convbert", "electra", "layoutlm", "lxmert", "mobilebert"], _BERT),
    **dict.fromkeys(["dprcontextencoder", "dprquestionencoder", "squeezebert"], _BERT),
    **dict.fromkeys(["deberta", "debertav2"], _DEBERTA),
    "fnet": ["input_ids", "token_type_ids"],
}
_BY_MODEL_TYPE = _BY_CLASS | dict.fromkeys(
    ["blip", "chineseclip", "distilbert", "dpr", "ernie", "megatronbert", "nezha", "nomicbert"],
    _BERT,
)


def model_input_names(tokenizer_class: str | None, model_type: str | None) -> list[str] | None:
    """None stands for the default: "input_ids" and "attention_mask"."""
    if tokenizer_class:
        return _BY_CLASS.get(tokenizer_class.removesuffix("Fast").removesuffix("Tokenizer").lower())
    return _BY_MODEL_TYPE.get((model_type or "").replace("-", "").replace("_", ""))
