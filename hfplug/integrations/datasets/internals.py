"""The former place of `datasets_internals`."""

from hfplug.integrations.datasets_internals import table_and_indices as table_and_indices
