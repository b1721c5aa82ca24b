"""Prepare the datasets of TRL's trainers in Arrow, with exactly TRL's rows.

TRL's own `_prepare_dataset` still runs, and decides which steps there are. It is given a
`DeferredDataset`, on which each of its loops over the rows runs on a few rows only. There the loop
is compared with its counterpart in `steps.py`, and the counterparts then do all rows in one pass.
"""
