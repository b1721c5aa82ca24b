"""The regular expressions of tokenizers, compiled to deterministic automata."""
