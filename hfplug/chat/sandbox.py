"""Jinja as transformers runs it, which defines the right text.

This is the one module that leans on the internals of transformers. Without them nothing is
compiled, and every chat goes through `render`.
"""

from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

from hfplug.chat.options import Chat, ChatError, Variables

_USUAL_KEYS = frozenset(["role", "content", "tool_calls", "tool_call_id", "name", "train"])
# Names that transformers takes for its own arguments.
_ARGUMENTS = {
    *("conversations", "messages", "chat_template", "compiled_template", "self"),
    *("add_generation_prompt", "continue_final_message", "return_assistant_tokens_mask"),
}


@cache
def _utils() -> Any:
    try:
        import jinja2  # noqa: F401
        from transformers.utils import chat_template_utils
    except ImportError:
        raise ChatError(
            "Chat templates need transformers and jinja2. In hfplug's folder, run: "
            'pip install ".[chat]"'
        ) from None
    return chat_template_utils


def render(
    source: str,
    variables: Variables,
    continue_final_message: bool | str,
    chat: Chat,
    add_generation_prompt: bool,
    marked: bool = False,
) -> tuple[str, list[int]]:
    """The text, and with `marked` the start and end of each generation block, in characters."""
    texts, spans = _utils().render_jinja_template(
        [chat],
        chat_template=source,
        return_assistant_tokens_mask=marked,
        continue_final_message=continue_final_message,
        add_generation_prompt=add_generation_prompt,
        **variables,
    )
    return texts[0], [edge for row in spans for span in row for edge in span]


def environment() -> Any:
    """The sandbox, with transformers' filters, globals and generation tag. It may be None."""
    compile_template = getattr(_utils(), "_compile_jinja_template", None)
    return compile_template and compile_template("").environment


def as_templates_see(chats: list[Chat]) -> list[Chat]:
    """Newer releases copy a message's reasoning to each name that a template may read."""
    copy = getattr(_utils(), "_alias_reasoning_fields", None)
    if copy is None or _USUAL_KEYS.issuperset(chain.from_iterable(chain.from_iterable(chats))):
        return chats
    return list(map(copy, chats))


def passes_unchanged(variables: Variables) -> bool:
    """Whether `render` gives a template these variables as they are, if they are plain data."""
    for name in ("tools", "documents"):
        items = variables.get(name)
        if items is not None and not (type(items) is list and all(type(i) is dict for i in items)):
            return False
    return _ARGUMENTS.isdisjoint(variables)


def normalized(chat: Chat) -> Chat:
    """What `apply_chat_template` makes of a chat first, or nothing if that is not known."""
    result: Chat = getattr(_utils(), "_normalize_chat_messages", lambda chat: [])(chat)
    return result


@cache
def has_older_rules() -> bool:
    """Whether `apply_chat_template` finds a span's tokens by its first and last characters.

    Transformers 4 does, and so loses tokens to truncation and to characters of several tokens.
    """
    from transformers import PreTrainedTokenizerBase

    return "char_to_token" in PreTrainedTokenizerBase.apply_chat_template.__code__.co_names


def tool_schema(tool: Any) -> Any:
    return _utils().get_json_schema(tool) if callable(tool) else tool


@lru_cache(maxsize=64)
def has_marks(source: str) -> bool:
    """Whether the template has generation marks. Bad syntax raises."""
    return any(kind == "block" and text == "generation" for kind, text in _words(source))


@lru_cache(maxsize=64)
def literals(source: str) -> str:
    """The template's own text and strings, with a null between each two."""
    return "\0".join(text for kind, text in _words(source) if kind in ("data", "string"))


@lru_cache(maxsize=64)
def variables_of(source: str) -> frozenset[str]:
    """The names that the template mentions, but for those of attributes."""
    pairs = pairwise(_words(source))
    return frozenset(
        name for (before, _), (kind, name) in pairs if kind == "name" and before != "dot"
    )


@lru_cache(maxsize=4)
def _words(source: str) -> list[tuple[str, str]]:
    """Jinja's tokens, of which the name of each tag has the kind "block"."""
    utils = _utils()
    from jinja2 import Environment, TemplateSyntaxError

    try:
        utils.render_jinja_template([], chat_template=source)
    except TemplateSyntaxError as error:
        raise ChatError(
            f"The chat template has an error in line {error.lineno}: {error.message}"
        ) from None
    tokens = list(Environment(trim_blocks=True, lstrip_blocks=True).lexer.tokenize(source))
    return [
        ("block" if index and tokens[index - 1].type == "block_begin" else token.type, token.value)
        for index, token in enumerate(tokens)
    ]
