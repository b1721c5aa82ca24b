"""`hfplug/__init__.py` installs the names of old pickles through this."""

from hfplug.migrations.pickled_names import install as register_old_modules

__all__ = ["register_old_modules"]
