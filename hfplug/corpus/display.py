"""Users' text, made fit to show."""


def visible(text: str) -> str:
    """`text` with control and other unprintable characters written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
