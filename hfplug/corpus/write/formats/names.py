"""Moved to `hfplug.corpus.names`."""

from hfplug.corpus.names import OUTPUT_NAME as OUTPUT_NAME
from hfplug.corpus.names import STATE as STATE
