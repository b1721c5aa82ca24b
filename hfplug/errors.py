"""The errors and warnings that are particular to hfplug."""


class TokenizerFileError(ValueError):
    """A tokenizer's description is damaged, or is in a format that cannot be read."""


class UnsupportedError(ValueError):
    """A pipeline has a component that the engine does not cover. The message names it."""


class FallbackWarning(UserWarning):
    """Work goes to `tokenizers` or `transformers`: the ids are right, but it is slow."""


class MismatchError(RuntimeError):
    """A spot check found ids that are not those of `tokenizers`."""


class SourceError(ValueError):
    """A corpus cannot be read. The message names the file, the place and the fix."""


class OutputError(ValueError):
    """An output folder cannot be written without losing or mixing what it already holds."""
