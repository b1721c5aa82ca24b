"""Join a folder's shards into one."""

from contextlib import closing

from hfplug.corpus.names import MERGED, shard_name
from hfplug.corpus.progress import show_progress
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.manifest import Manifest, ShardInfo, totals_of
from hfplug.corpus.write.workspace import Workspace
from hfplug.errors import OutputError


def merge_shards(
    workspace: Workspace, manifest: Manifest, encoder: ShardEncoder, quiet: bool
) -> ShardInfo:
    merged = ShardInfo(**totals_of(manifest.shards))
    if not merged.documents:
        return merged
    with (
        workspace.staging() as staging,
        closing(encoder.open(staging / MERGED)) as writer,
        show_progress("Merging", merged.bytes, quiet=quiet) as advance,
    ):
        for ordinal, shard in enumerate(manifest.shards):
            stem = workspace.folder / shard_name(ordinal)
            if not shard.is_in(workspace.folder):
                raise OutputError(f"{stem} is damaged. Run again without --rank to mend it.")
            if shard.files:
                writer.append(stem, shard.documents, shard.tokens)
            advance(shard.bytes)
        merged.files = writer.finish()
        writer.close()
        workspace.publish(staging, merged)
    return merged
