"""Measure a corpus in one pass. Each task measures its own parts, and the results add up."""
