"""The pipeline with which the installed transformers would encode a rendered chat."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hfplug.spec import installed
from hfplug.spec.loading import rebuilding
from hfplug.spec.loading.config import Config
from hfplug.spec.loading.files import Location
from hfplug.spec.loading.live import describe
from hfplug.spec.saving import save_tokenizer
from hfplug.spec.source import Source


def load_for_chats(source: Source, config: Config, location: Location | None) -> Source:
    """`source` itself, unless transformers replaces its pipeline."""
    if not source.class_settings or installed.has_transformers_4():
        return source
    if not installed.transformers_version() or rebuilding.is_predictable(source):
        rebuilt = rebuilding.with_class_pipeline(source)
    elif location:
        rebuilt = describe(location.auto_tokenizer())[0]
    else:  # a tokenizer that was unpickled, as in a worker, has no folder
        with TemporaryDirectory() as folder:
            save_tokenizer(source, config, folder)
            rebuilt = describe(Location(Path(folder)).auto_tokenizer())[0]
    if rebuilt is source:
        return source
    return replace(source, text=rebuilt.text, live=rebuilt.live, file_digest="", class_settings={})
