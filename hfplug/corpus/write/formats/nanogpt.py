"""nanoGPT's `.bin`: the ids end to end, with no header and no index."""

from hfplug.corpus.write.formats.base import Writer


class NanoGptWriter(Writer):
    format = "nanogpt"
