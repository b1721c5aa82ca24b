"""What a tokenizer's settings say about chats."""

from typing import Any

from hfplug.chat.options import ChatError
from hfplug.core import Core
from hfplug.spec.loading.config import chat_templates, named_tokens


def choose_template(core: Core, name: str | None, tools: Any) -> str:
    """A template's text, by the rules of `get_chat_template`."""
    templates = chat_templates(core.config)
    if name is not None:
        if name not in templates and "{{" not in name and "{%" not in name:
            raise ChatError(
                f"chat_template={name!r:.80} is no Jinja template, nor the name of one of this "
                f"tokenizer's: {sorted(templates)}. For a file, pass its text."
            )
        return templates.get(name, name)
    if tools is not None and "tool_use" in templates:
        return templates["tool_use"]
    if "default" in templates:
        return templates["default"]
    if templates:
        raise ChatError(
            f"The tokenizer has no default chat template. Pass one of {sorted(templates)} as "
            "chat_template=."
        )
    raise ChatError(
        "The column holds chat messages, but the tokenizer has no chat template. Use the hub name "
        "or folder of a chat model as the tokenizer, or choose a text column with `column=`. "
        "chat_fn also takes a template's text."
    )


def rendering_settings(core: Core) -> dict[str, Any]:
    """All of a tokenizer's settings that decide the ids of a chat."""
    return {
        "templates": chat_templates(core.config),
        "tokens": named_tokens(core.config),
        "sanitize": bool(core.config.get("sanitize_control_tokens")),
        "control_tokens": core.config.get("chat_control_tokens"),
    }
