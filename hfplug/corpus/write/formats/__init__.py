"""The files that trainers read."""

from hfplug.corpus.write.formats.base import Writer
from hfplug.corpus.write.formats.datatrove import DatatroveWriter
from hfplug.corpus.write.formats.megatron import MegatronWriter
from hfplug.corpus.write.formats.nanogpt import LlmcWriter, NanoGptWriter
from hfplug.corpus.write.formats.parquet import ParquetWriter

FORMATS: dict[str, type[Writer]] = {
    "parquet": ParquetWriter,
    "megatron": MegatronWriter,
    "nanogpt": NanoGptWriter,
    "llmc": LlmcWriter,
    "datatrove": DatatroveWriter,
}
