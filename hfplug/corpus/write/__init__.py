"""Write a folder of shards that survives being killed, resumes, and grows.

`run.tokenize` and `mix.mix` each make a `Job`, which `steps.carry_out` takes through four steps:

1. Plan: the job says which shards it needs, given what the `manifest` records.
2. `claim`: the run takes the folder, or is refused.
3. `write`: each missing shard is a task. Its batches of ids pass through `shuffling` if asked,
   `shard_writer` and one of the `formats`.
4. `publish`: the last run to finish completes the manifest.

Every file goes through `storage`. `stored` reads an output back.
"""
