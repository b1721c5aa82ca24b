"""Whole corpora: reading them, measuring them and writing their ids."""
