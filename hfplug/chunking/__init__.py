"""Split documents into chunks of a limited number of tokens.

Estimates say where a chunk may end, and a count of the chunk by itself has the last word.
"""
