"""From chats as people store them to text, ids and the mask of the ids to train."""

from hfplug.chat.cleaning import is_chat
from hfplug.chat.columns import BESIDE_CHATS, chat_columns
from hfplug.chat.encoding import encode_chats
from hfplug.chat.options import ChatError, ChatOptions
from hfplug.chat.renderer import Rendered
from hfplug.chat.rendering import render_rows
from hfplug.chat.settings import rendering_settings

__all__ = [
    "BESIDE_CHATS",
    "ChatError",
    "ChatOptions",
    "Rendered",
    "chat_columns",
    "encode_chats",
    "is_chat",
    "render_rows",
    "rendering_settings",
]
