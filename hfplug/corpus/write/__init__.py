"""Tokenize a corpus into a folder of shards that survives being killed, and resumes.

`run` is the entry. `planned` and `streamed` go through the two kinds of corpus, and `worker` makes
sure of each shard. Its documents pass through `encoder`, `shuffling` if asked, `shard_writer` and
one of the `formats`. `folder` decides who may write, and `finishing` completes the `manifest`.
"""
