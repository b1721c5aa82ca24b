"""Divide a corpus into shards: from its totals alone, or into ranges of its documents."""
