"""Compile a chat template to plain Python that gives exactly Jinja's text, several times as fast.

Jinja's own code generator does the work, so scopes, operators and filters are Jinja's. Only its
calls into the sandbox get a shortcut, each behind a test of the exact type: `message.role` is a
dict lookup if `message` is a dict. Every other value still goes through transformers' sandbox.

The code also records which message each part of the text was written for. For plain chats
that share their roles, `unrolling` then removes the loops and the tests of roles.
"""

from hfplug.chat.compiler.program import Output, Part, Program, compile_template, is_plain

__all__ = ["Output", "Part", "Program", "compile_template", "is_plain"]
