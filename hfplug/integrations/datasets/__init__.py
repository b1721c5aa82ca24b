"""Functions for `Dataset.map`, which also work in Ray Data's `map_batches`."""
