"""From chats as people store them to text, ids and the assistant's mask."""

from hfplug.chat.cleaning import is_chat
from hfplug.chat.encoding import encode_chats
from hfplug.chat.options import ChatError, ChatOptions
from hfplug.chat.rendering import Rendered, render_chats
from hfplug.chat.settings import rendering_settings

__all__ = [
    "ChatError",
    "ChatOptions",
    "Rendered",
    "encode_chats",
    "is_chat",
    "render_chats",
    "rendering_settings",
]
