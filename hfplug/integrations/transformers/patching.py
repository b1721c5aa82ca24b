"""`hfplug/__init__.py` finds `patch` through this."""

from hfplug.integrations.patching import patch as patch
