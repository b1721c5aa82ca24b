"""Tokenize a corpus into a folder of shards that survives being killed, and resumes.

`run` is the entry. `encoder` turns batches into a shard's files, `manifest` describes them, and
`folder` decides who may write what. `planned` and `streamed` go through the two kinds of corpus.
"""
