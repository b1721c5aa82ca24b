"""How chats are to be rendered, and the error for what goes wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Chat = list[dict[str, Any]]
Variables = Mapping[str, Any]  # all that a template is given beside the chat, tools included
Turns = Literal["all", "last", "marks"]  # "marks" are the template's own, as in transformers


class ChatError(ValueError):
    """A chat, or every chat, cannot be rendered or masked. The message says why."""


class Settings(dict[str, Any]):
    """A template's variables as a key, without the tools and documents that vary by row."""

    def __init__(self, variables: Variables) -> None:
        super().__init__(variables)
        self.pop("tools", None)
        self.pop("documents", None)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


@dataclass(frozen=True)
class ChatOptions:
    """The options of `apply_chat_template`. `spans` chooses the assistant turns to find."""

    chat_template: str | None = None
    spans: Turns | None = None
    variables: Variables = field(default_factory=dict)
    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    sanitize_control_tokens: bool | None = None
    compiles: bool = True  # or every chat goes to Jinja
    allow_dropped: bool = False  # or a chat is refused if the template leaves out a part of it
    split_turns: bool = False  # one row for each trained turn, which holds the chat up to it

    def __post_init__(self) -> None:
        if not isinstance(self.chat_template, str | None):
            raise TypeError(
                f"chat_template is a template's text or name, not {self.chat_template!r:.80}."
            )
        if self.continue_final_message and self.add_generation_prompt:
            raise ValueError(
                "continue_final_message leaves the last turn open, and add_generation_prompt "
                "starts a new one. Pass only one of them."
            )
