"""Write chat messages out through a tokenizer's chat template."""

from collections.abc import Mapping
from typing import Any

from hfplug.corpus.read.records import Conversation
from hfplug.errors import SourceError


def render_chats(chats: list[Conversation | None], config: Mapping[str, Any]) -> list[str | None]:
    """The texts that `apply_chat_template(tokenize=False)` gives. No messages give no text."""
    template = _default_template(config)
    try:
        from transformers.utils.chat_template_utils import render_jinja_template
    except ImportError:
        raise SourceError(
            "Chat templates need transformers. Install it: pip install transformers jinja2"
        ) from None
    tokens: Any = {k: v for k, v in config.items() if k.endswith("_token") and isinstance(v, str)}

    def render(chat: Conversation) -> str:
        # Arrow gives each message the keys of all the others, and templates test for keys.
        messages = [{k: v for k, v in m.items() if v is not None or k == "content"} for m in chat]
        try:
            texts = render_jinja_template([messages], chat_template=template, **tokens)[0]
        except Exception as error:  # a template is a program, and can raise anything
            raise SourceError(
                f"The chat template refuses the messages {repr(chat)[:120]}: {error}"
            ) from None
        return str(texts[0])

    return [render(chat) if chat else None if chat is None else "" for chat in chats]


def _default_template(config: Mapping[str, Any]) -> str:
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}
    if isinstance(template, dict):
        template = template.get("default")
    if not template:
        raise SourceError(
            "The column holds chat messages, but the tokenizer has no chat template. Use the hub "
            "name or folder of a chat model as the tokenizer, or choose a text column (--column)."
        )
    return str(template)
