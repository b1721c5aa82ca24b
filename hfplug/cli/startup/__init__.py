"""The folder that `hfplug run` puts on PYTHONPATH. Keep every other module out of it."""
