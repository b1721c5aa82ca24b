"""Find the assistant's turns in the text of a template that has no generation marks.

A turn is what the model would write after its generation prompt, through its end-of-turn token.
`parts` finds all turns from one render of a compiled template. `prefixes` needs only Jinja, but
renders parts of the chat again for each turn. It serves where `parts` cannot tell.
"""

from hfplug.chat.turns.format import Span
from hfplug.chat.turns.frames import parts_of_turns
from hfplug.chat.turns.parts import TurnFinder

__all__ = ["Span", "TurnFinder", "parts_of_turns"]
