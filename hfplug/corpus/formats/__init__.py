"""The files that trainers read. Each writer takes a stream of ids in constant memory."""

from hfplug.corpus.formats.base import Writer
from hfplug.corpus.formats.datatrove import DatatroveWriter
from hfplug.corpus.formats.megatron import MegatronWriter
from hfplug.corpus.formats.nanogpt import NanoGptWriter
from hfplug.corpus.formats.parquet import ParquetWriter

FORMATS: dict[str, type[Writer]] = {
    "parquet": ParquetWriter,
    "megatron": MegatronWriter,
    "nanogpt": NanoGptWriter,
    "datatrove": DatatroveWriter,
}
