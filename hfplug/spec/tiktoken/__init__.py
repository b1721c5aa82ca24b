"""Describe an encoding of tiktoken as a tokenizer.json that gives the same ids."""
