"""Compile a template by tracing it on one chat, and replay the trace on the others.

Jinja runs the template as ever, but each string of the chat is a `Symbol`. Whatever the template
does to a symbol becomes a step, which names the very function that Jinja would call. Whatever it
learns from one becomes a guard. A chat that passes all the guards takes the same branches, so the
steps give its text. A symbol is no `str`, and ends the trace when it is used in any other way.
"""
