"""The two promises: old programs keep working, and what users stored opens whole.

`v1/` holds what release 0.1.0 wrote, through `write.py`. Never edit it or write it again. A failure
here is a broken promise, to be mended in the package.
"""
